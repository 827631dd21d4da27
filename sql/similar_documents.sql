-- The three most similar articles for each, by their words and pairs of words.
-- Reads articles(id, body).
SELECT id, neighbor_id, rank, round(1 - distance, 3) AS similarity
FROM pknn(vectorize(articles, text => 'body', ngrams => [1, 2], stop_words => 'english'), 3, metric => 'cosine')
ORDER BY id, rank;
