"""The inputs on which models and tokenizers are compared with `transformers`."""

import random

TEXTS = [
    "Berlin has 3,520,031 registered inhabitants in an area of 891.82 square kilometers.",
    "Berlin is well known for its museums.",
    "New York City is famous for the Metropolitan Museum of Art.",
    "The film was neither good nor bad, I suppose.",
    "It is long, and it has its moments.",
    "A warm, funny and altogether wonderful film!",
    "Ça coûte très cher à Zürich, n'est-ce pas ? Straße, İstanbul, cafe\u0301.",
    "東京は日本の首都です。ガンダムが好き。",
    "서울은 대한민국의 수도입니다.",
    "Москва — столица России. Ёж и йод.",
    "नई दिल्ली भारत की राजधानी है।",
    "مَرْحَبًا بالعالم، שָׁלוֹם, Γειά σου ΚΟΣΜΟΣ, สวัสดี",
    "Emoji 🎉👍🏽, a\u200bzero\u00adwidth,\u00a0tabs\tand $5 + 3 = <8> ½ " + "x" * 101,
    "",
    "A long text about rivers and their many bridges. " * 48,
]
QUERY = "How many people live in Berlin?"

AWKWARD_TEXTS = [
    " ",
    "  Leading spaces,\n\n\nblank lines,\r\n\ta tab and trailing spaces.  ",
    "\uff26\uff55\uff4c\uff4c\u3000\uff57\uff49\uff44\uff54\uff48, \uff76\uff9e\uff9d, \ufb01 ㍿ ①",
    "Next\x85line,\u2028line\u2029paragraph,\x0b\x0c\x1f\x00\x7f\ufeff\ufffd\u2003\u202f.",
    "\u1112\u1161\u11ab\u1100\u1173\u11af, Vie\u0323\u0302t Nam, a\u0301\u0323, \u212b, \u0958",
    "👨\u200d👩\u200d👧 🇩🇪 ❤\ufe0f 1\ufe0f\u20e3 🫠🫠 𓀀𓀁 \U000e0041",
    "<s>a</s> <unk> <pad> <mask> [INST] <|im_end|> <|endoftext|> \uff1cs\uff1e",
    "A ▁literal▁ mark ▁▁, I'M sure it's they'LL 1234567 3.14 HTTPServer a/b/\n/c",
    "def f(x):\n    if x:\n        return {'a': [1, 2]}  # ...... ------\n",
]


def random_texts(count: int) -> list[str]:
    """Seeded mixtures of parts of the texts above, and of characters from all over Unicode."""
    generator = random.Random(0)

    def part() -> str:
        if generator.random() < 0.2:
            low, high = generator.choice([(0, 0x250), (0x250, 0x3400), (0xF900, 0x1FB00)])
            return chr(generator.randrange(low, high))
        text = generator.choice(TEXTS + AWKWARD_TEXTS)
        start = generator.randrange(len(text) + 1)
        return text[start : start + generator.randrange(20)]

    return ["".join(part() for _ in range(generator.randrange(1, 12))) for _ in range(count)]
