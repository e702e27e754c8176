import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from idlegrid_security.application_keys import application_key
from idlegrid_security.cipher import RECORD_BYTES, Cipher, DecryptionError, encrypted_size
from idlegrid_security.master_key import MasterKey

CIPHER, OTHER = Cipher(bytes(range(64))), Cipher(bytes(range(1, 65)))
HEADER, RECORD = 12, RECORD_BYTES + 21

sizes = st.builds(lambda records, over: max(0, records * RECORD_BYTES + over), st.integers(0, 3), st.integers(-2, 40))
contents = st.builds(lambda size, random: random.randbytes(size), sizes, st.randoms(use_true_random=True))
cuts = st.lists(st.integers(0, 20) | st.integers(0, 4 * RECORD_BYTES), max_size=6)


def pieces(data, places):
    places = [0, *sorted(places), max([len(data), *places])]
    return [data[places[at] : places[at + 1]] for at in range(len(places) - 1)]


def encrypt(*chunks, cipher=CIPHER):
    return b"".join(cipher.encrypt(chunks))


def decrypt(*chunks):
    return b"".join(CIPHER.decrypt(chunks))


@settings(max_examples=60)
@given(contents, cuts, cuts)
def test_content_has_one_encrypted_form_however_it_arrives_and_comes_back_from_it(content, going, coming):
    encrypted = encrypt(*pieces(content, going))
    assert encrypted == encrypt(content) and len(encrypted) == encrypted_size(len(content))
    assert decrypt(*pieces(encrypted, coming)) == content
    assert len(content) < 16 or content[-16:] not in encrypted


@settings(max_examples=60)
@given(contents, st.data())
def test_any_change_is_found_and_nothing_wrong_is_given_out_before_that(content, data):
    whole = encrypt(content)
    at = data.draw(st.integers(0, len(whole) - 1) | st.sampled_from(range(HEADER, len(whole), RECORD)))
    flipped = whole[:at] + bytes([whole[at] ^ 1 << data.draw(st.integers(0, 7))]) + whole[at + 1 :]
    for changed in (flipped, whole[:at], whole + b"\0", whole + whole[HEADER:]):
        given_out = bytearray()
        with pytest.raises(DecryptionError):
            for chunk in CIPHER.decrypt(pieces(changed, [at])):
                given_out += chunk
        assert content.startswith(given_out)


def test_records_cannot_be_reordered_dropped_or_taken_from_another_file():
    one, another = (encrypt(random.Random(seed).randbytes(3 * RECORD_BYTES)) for seed in (1, 2))
    header, a, b, c, end = pieces(one, range(HEADER, len(one), RECORD))
    foreign = another[HEADER + RECORD :][:RECORD]
    for records in ([b, a, c, end], [a, c, end], [b, c, end], [a, b, end], [a, foreign, c, end]):
        with pytest.raises(DecryptionError, match="damaged"):
            decrypt(header, *records)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (encrypt(b"text", cipher=OTHER), "encrypted with another key"),
        (b"plain text of some length", "not encrypted"),
        (b"", "not encrypted"),
        (b"IGE2" + encrypt(b"text")[4:], "unknown to this version"),
        (encrypt(b"text")[:-1], "cut short"),
    ],
    ids=["key", "plain", "empty", "version", "short"],
)
def test_the_error_tells_the_cause(data, cause):
    with pytest.raises(DecryptionError, match=cause):
        decrypt(data)


def test_a_live_log_can_be_read_as_it_is_written_and_does_not_pass_for_a_file():
    writer, reader = CIPHER.encryptor(), CIPHER.decryptor()
    for text in (b"a", b"", b"line\n", bytes(RECORD_BYTES), bytes(RECORD_BYTES + 1)):
        assert reader.add(writer.add(text) + writer.flush()) == text
    with pytest.raises(DecryptionError, match="cut short"):
        reader.finish()


def test_a_key_depends_on_the_grid_the_owner_and_the_id():
    sources = [("one", "ada", "1"), ("two", "ada", "1"), ("one", "bob", "1"), ("one", "ada", "2")]
    keys = [application_key(MasterKey(secret), owner, id) for secret, owner, id in sources]
    assert len({half for key in keys for half in (key[:32], key[32:])}) == 8 and {*map(len, keys)} == {64}
    assert application_key(MasterKey("one"), "ada", "1") == keys[0]
