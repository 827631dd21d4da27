-- Finds four topics, and lists the three likeliest words of each.
-- Reads articles(id, body).
SELECT array_to_string(array_agg(term ORDER BY weight DESC, term)[1:3], ' ') AS words, topic_id
FROM lda_fit(articles, 4, text => 'body', stop_words => 'english', min_df => 2, restarts => 3)
GROUP BY topic_id
ORDER BY topic_id;
