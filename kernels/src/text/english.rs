//! English function words. Stored models name this list, so it never changes.

pub(super) const STOP_WORDS: &str = "\
    a an the this that these those \
    all another any both each either enough every few fewer least less many more most much neither no none \
    other others own same several some such \
    i me my mine myself we us our ours ourselves you your yours yourself yourselves \
    he him his himself she her hers herself it its itself they them their theirs themselves \
    anybody anyone anything everybody everyone everything nobody nothing somebody someone something \
    what whatever which whichever who whoever whom whose how when whenever where wherever why \
    am are be been being is was were do does did doing done had has have having \
    can cannot could may might must ought shall should will would \
    about above across after against along among amongst around as at before behind below beneath beside \
    besides between beyond by despite down during except for from in inside into near of off on onto out \
    outside over per since than through throughout till to toward towards under until up upon via with \
    within without \
    although and because but if nor or so though unless whereas whether while yet \
    again almost already also always else even ever hence here however indeed just never not now often once \
    only otherwise perhaps quite rather still then there thereby therefore thus too very \
    i'd i'll i'm i've we'd we'll we're we've you'd you'll you're you've he'd he'll he's she'd she'll she's \
    it'd it'll it's they'd they'll they're they've that's there's here's what's who's let's \
    aren't can't couldn't didn't doesn't don't hadn't hasn't haven't isn't mustn't shan't shouldn't wasn't \
    weren't won't wouldn't";
