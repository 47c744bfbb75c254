"""Seeded texts that exercise a tokenizer: many scripts, emoji, marks, controls, spaces, code and special tokens."""

import random
import string
from collections.abc import Callable, Sequence

SENTENCES = [
    "The quick brown fox jumps over the lazy dog, and then it sleeps.",
    "I'm sure they've said it isn't so; we'll see what she'd do. DON'T SHOUT, it's rude!",
    "In 2019, 1,234,567 people paid $19.99 (about 3.5%) for well-known e-books.",
    "Antonín Dvořák naïvely met Zoë at the café in İstanbul.",
    "Die Straße ist groß, aber die Übergänge sind gefährlich. ẞ ǅ ſ",
    "Tiếng Việt có rất nhiều dấu, đúng không?",
    "Съешь ещё этих мягких французских булок, да выпей чаю.",
    "ΟΔΥΣΣΕΥΣ ταξίδεψε στην Ιθάκη.",
    "مرحبا بالعالم، كَيْفَ حالُك؟ ١٢٣ ﷺ",
    "שָׁלוֹם עולם",
    "नमस्ते दुनिया, क्षत्रिय ज़रूर आएँगे। தமிழ் বাংলা",
    "สวัสดีครับ น้ำท่วม",
    "你好，世界！今天的天气很好。𠮷",
    "こんにちは、カタカナとﾊﾝｶｸｶﾞﾅ。ＦＵＬＬ　ｗｉｄｔｈ",
    "안녕하세요 세계 \u1112\u1161\u11ab\u1100\u1173\u11af",
    "ﬁne ½ x² ™ ㎏ Ⅷ … “quoted” – dash — e\u0301 a\u0323\u0307 o\u0307\u0323",
    "👩‍👩‍👧‍👦 👍🏽 🇨🇿 ❤️ 🙂🙂 1️⃣",
    "def f(x):\n\tif x >= 0x1F and y[i] != '':\r\n        return {'a': -1e-5}  # ok\n\n",
    "https://example.com/a_b?q=1&r=%20 me@example.com #tag ##ing ▁under Ġ @@ </w>",
]
SPACES = [*"   \t\n\r\x0b\x0c\x85\xa0\u1680\u180e\u2003\u2009\u200b\u2028\u202f\u3000", "\r\n"]
CONTROLS = "\x00\x01\x1b\x1c\x7f\x9f\xad\u200c\u200d\u200e\u202e\ufeff\ufffd\ue000"
# Blocks of assigned characters, with a few gaps: Latin to Arabic, Indic, symbols, kana, CJK, Hangul, forms, emoji.
BLOCKS = [
    (0xA0, 0x36F),
    (0x370, 0x6FF),
    (0x900, 0xE7F),
    (0x1100, 0x11FF),
    (0x1E00, 0x2BFF),
    (0x3000, 0x33FF),
    (0x4E00, 0x9FFF),
    (0xAC00, 0xD7A3),
    (0xFB00, 0xFFEF),
    (0x1D400, 0x1D7FF),
    (0x1F300, 0x1FAFF),
]


def varied_texts(count: int, special_tokens: Sequence[str] = (), seed: int = 0, longest_word: int = 400) -> list[str]:
    draw = random.Random(seed)

    def some(alphabet: Sequence[str], most: int) -> str:
        return "".join(draw.choices(alphabet, k=draw.randint(1, most)))

    def excerpt() -> str:
        sentence = draw.choice(SENTENCES)
        start = draw.randrange(len(sentence))
        return sentence[start : start + draw.randint(1, 40)]

    def from_block() -> str:
        first, last = draw.choice(BLOCKS)
        return "".join(chr(draw.randint(first, last)) for _ in range(draw.randint(1, 5)))

    def long_word() -> str:
        return some(draw.choice(["a", "ab", "é", "=-", string.digits, string.ascii_letters]), longest_word)

    parts: list[tuple[int, Callable[[], str]]] = [
        (12, excerpt),
        (4, from_block),
        (4, lambda: some(SPACES, 4)),
        (2, lambda: some(" ", 9)),
        (2, lambda: some(CONTROLS, 2)),
        (2, lambda: draw.choice("aeoAZ가 ") + some([chr(code) for code in range(0x300, 0x346)], 3)),
        (2, lambda: some(string.digits, 8)),
        (2, lambda: some(string.punctuation, 5)),
        (3, lambda: draw.choice(special_tokens or ["<s>"])),
        (1, long_word),
    ]
    weights, makers = zip(*parts, strict=True)
    texts = ["", " ", *SENTENCES][:count]
    while len(texts) < count:
        chosen = draw.choices(makers, weights, k=draw.randint(1, 8))
        texts.append("".join(make() + draw.choice(["", " "]) for make in chosen))
    return texts
