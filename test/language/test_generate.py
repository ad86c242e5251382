"""`hexir.generate`: sampling, text in and out, and the reuse of a session's cache."""

import subprocess

import numpy as np
import pytest
from tiny_models import END, TEMPLATE, byte_tokenizer, greedy_tokens, logits_of

import hexir
from hexir.frontend.language.gguf_tokenizer import read_text_format
from hexir.generation.codec import Codec
from hexir.generation.sampling import Sampler
from hexir.generation.text_format import TextFormat
from hexir.host import Session

TOKENIZER = byte_tokenizer()


def codec(template=TEMPLATE):
    return Codec(TextFormat(TOKENIZER.to_str(), template, {"bos_token": "^"}))


def answer(session, prompt, max_tokens=8):
    return "".join(hexir.generate(session, prompt, max_tokens=max_tokens, temperature=0))


def in_chat(text):
    return TOKENIZER.encode(f"<|im_start|>user\n{text}<|im_end|>\n<|im_start|>assistant:").ids


@pytest.fixture
def fed(monkeypatch):
    """How many tokens each run of any session takes."""
    counts, run = [], Session.run

    def counting(self, inputs):
        counts.append(inputs["input_ids"].size)
        return run(self, inputs)

    monkeypatch.setattr(Session, "run", counting)
    return counts


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "weights"),
    [
        (0, 0, 1, [1, 0, 0, 0]),
        (1e-300, 0, 1, [1, 0, 0, 0]),
        (1, 0, 1, [8, 4, 2, 1]),
        (0.5, 9999, 1, [64, 16, 4, 1]),
        (1, 3, 1, [8, 4, 2, 0]),
        (1, 0, 0.6, [8, 4, 0, 0]),
        (1, 2, 0.6, [1, 0, 0, 0]),
    ],
)
def test_tokens_are_drawn_by_their_chances(temperature, top_k, top_p, weights):
    # Two share one of the sampler's groups, and one is past the last whole group.
    logits, tokens = np.full(2500, -50, "f4"), [7, 2499, 1031, 300]
    logits[tokens] = np.log([8, 4, 2, 1])
    sample = Sampler(temperature, top_k, top_p, seed=0)
    shares = np.bincount([sample(logits) for _ in range(2000)], minlength=2500)[tokens] / 2000
    assert shares == pytest.approx(np.divide(weights, sum(weights)), abs=0.03)
    assert list(shares > 0) == [weight > 0 for weight in weights]


def test_logits_that_are_not_finite_are_an_error():
    with pytest.raises(hexir.HexirError, match="not finite"):
        Sampler(0, 0, 1, None)(np.array([1, np.nan, 2]))


def test_a_seed_repeats(tiny):
    def drawn(seed):
        return "".join(hexir.generate(tiny.session(), "Hi", max_tokens=20, seed=seed))

    assert drawn(1) == drawn(1) != drawn(2)


@pytest.mark.parametrize(
    ("prompt", "keywords", "words"),
    [
        ("Hi", {"temperature": -1}, "temperature"),
        ("Hi", {"temperature": float("nan")}, "temperature"),
        ("Hi", {"top_p": 0}, "top-p"),
        ("Hi", {"top_k": 1.5}, "top-k"),
        ("Hi", {"seed": -1}, "seed"),
        ("Hi", {"max_tokens": -1}, "most tokens"),
        (["Hi"], {}, "list of messages"),
        ([], {}, "list of messages"),
        ("\udcff", {}, "not valid UTF-8"),
        pytest.param("x" * 2048, {}, "the context holds 2048.*-dim=context", id="long"),
    ],
)
def test_a_bad_argument_fails_at_the_call(prompt, keywords, words, tiny):
    with pytest.raises(hexir.HexirError, match=words):
        hexir.generate(tiny.session(), prompt, **keywords)


def test_a_long_prompt_is_fed_in_chunks(tiny, fed):
    text = "so long " * 140
    found = answer(tiny.session(), text)
    assert fed == [512, 512, len(in_chat(text)) - 1024, *[1] * 7]
    assert found == TOKENIZER.decode(greedy_tokens(tiny, in_chat(text), 8))


def test_a_full_context_ends_the_answer_and_leaves_the_session_usable(tiny, fed):
    session = tiny.session()
    with pytest.warns(hexir.HexirWarning, match="context of 2048 tokens is full"):
        answer(session, "x" * 2025, max_tokens=None)
    assert sum(fed) == 2048
    assert answer(session, "Hi") == answer(tiny.session(), "Hi")


def test_a_conversation_computes_only_what_is_new(tiny, fed):
    session, first = tiny.session(), [{"role": "user", "content": "Hello there"}]
    answer(session, first)
    second = [*first, {"role": "user", "content": "More"}]
    fed.clear()
    found = answer(session, second)
    assert fed[0] == len(in_chat("More")) - 1  # The old prompt's last turn also began with START.
    fed.clear()
    assert answer(session, second) == found
    assert fed == [1] * 8
    assert found == answer(tiny.session(), second)


@pytest.mark.parametrize(
    "meddle",
    [
        lambda session: session.reset(),
        lambda session: (session.rewind(2), logits_of(session, [9] * 30)),
        lambda session: answer(session, "Another"),
    ],
)
def test_other_uses_of_the_session_do_not_change_an_answer(meddle, tiny):
    session = tiny.session()
    pieces = hexir.generate(session, "Hello", max_tokens=20, temperature=0)
    start = next(pieces)
    meddle(session)
    assert start + "".join(pieces) == answer(tiny.session(), "Hello", 20)


def test_the_c_example_gives_the_same_tokens(tiny, generate_tokens, tmp_path):
    tiny.save(tmp_path / "tiny.hxb")
    printed = subprocess.check_output([generate_tokens, tmp_path / "tiny.hxb", "9", "5", "6", "7"])
    assert list(map(int, printed.split())) == greedy_tokens(tiny, [5, 6, 7], 9)


def test_pieces_are_whole_characters():
    assert list(codec().decode(TOKENIZER.encode("aé€🙂").ids)) == list("aé€🙂")
    broken = TOKENIZER.encode("€").ids[:2]
    tokens = [*broken, *TOKENIZER.encode("a").ids, *broken]
    assert "".join(codec().decode(tokens)) == b"\xe2\x82a\xe2\x82".decode(errors="replace")


def test_a_message_cannot_end_its_own_turn():
    tokens = codec().encode(f"a{END}b")
    assert tokens.count(TOKENIZER.token_to_id(END)) == 1
    assert TOKENIZER.decode(tokens) == f"user\na{END}b\nassistant:"


def test_templates_have_what_transformers_gives_them():
    template = (
        "{{ bos_token }}\n  {% for m in messages %}\n{% generation %}{{ m | tojson }}"
        "{% endgeneration %}{% break %}{% endfor %}{{ strftime_now('%%') }}"
    )
    found = TOKENIZER.decode(codec(template).encode("<é>"))
    assert found == '^\n{"role": "user", "content": "<é>"}%'


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("{{ messages.__class__.__name__ }}", "unsafe"),
        ("{{ messages.clear() }}", "unsafe"),
        ("{% include 'config.json' %}", "no loader"),
        ("{{ raise_exception('No system role\x1b') }}", r"No system role\\x1b"),
        ("{% if %}", "Expected an expression"),
    ],
)
def test_a_template_that_fails_is_an_error(template, words):
    with pytest.raises(hexir.HexirError, match=f"chat template failed.*{words}"):
        codec(template).encode("Hi")


def test_sentencepiece_tables_merge_by_score_and_fall_back_to_bytes():
    tokens = ["<unk>", "<s>", "</s>", "<0xC3>", "<0xA9>", "▁", "a", "b", "c", "ab", "bc", "▁a"]
    tables = {
        "model": "llama",
        "tokens": tokens,
        "scores": [0] * 9 + [-2, -1, -3],
        "token_type": [2, 3, 3, 6, 6] + [1] * 7,
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    found = Codec(read_text_format({f"tokenizer.ggml.{k}": v for k, v in tables.items()}))
    ids = found.encode("abc abé")
    assert [tokens[i] for i in ids] == ["<s>", "▁a", "bc", "▁", "ab", "<0xC3>", "<0xA9>"]
    assert list(found.decode(ids[3:], after=ids[:3])) == [" ", "ab", "é"]
    assert found.format.stop_tokens == {2}


def test_an_unknown_tokenizer_is_left_out_with_a_warning():
    tables = {"model": "gpt2", "pre": "novel", "tokens": ["a"]}
    with pytest.warns(hexir.HexirWarning, match="not text.*pre = 'novel'"):
        found = read_text_format({f"tokenizer.ggml.{k}": v for k, v in tables.items()})
    assert found.tokenizer is None
