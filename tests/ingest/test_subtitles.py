import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmdial_fairseq.errors import InputError
from mmdial_fairseq.ingest.speech import Cue
from mmdial_fairseq.ingest.subtitles import read_cues
from tests.ingest.helpers import TRAIN_ONLY, episodes, ingest, speakers

SRT = """1
00:00:01,000 --> 00:00:02,000
{\\an8}<i>Café</i> <font color="red">&amp; tea,</font>
please

2
00:00:03,000 --> 00:00:04,000
2 < 3
"""
VTT = """WEBVTT

STYLE
::cue { color: red }

opening
00:01.000 --> 00:02.000 align:start
<v Ann>Café &amp; <c.loud>tea,</c>
please

NOTE not speech

second cue
00:03.000 --> 00:04.000
2 &lt; 3
"""
SCROLLING = """WEBVTT

00:01.000 --> 00:02.000
\x20
Café<00:00:01.200><c> &amp;</c><00:00:01.500><c> tea, please</c>

00:02.000 --> 00:02.010
Café &amp; tea, please
\x20

00:03.000 --> 00:04.000
Café &amp; tea, please
2<00:00:03.200><c> &lt; 3</c>
"""
ASS = """[Script Info]
ScriptType: v4.00+

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
Dialogue: 0,0:00:03.00,0:00:04.00,Default,,0,0,0,,2 < 3
Dialogue: 0,0:00:01.00,0:00:02.00,Default,,0,0,0,,{\\b1}Café{\\b0} & tea,\\Nplease
Dialogue: 1,0:00:01.00,0:00:02.00,Default,,0,0,0,,{\\blur3}Café & tea,\\Nplease
Comment: 0,0:00:02.00,0:00:03.00,Default,,0,0,0,,not speech
Dialogue: 0,0:00:02.00,0:00:03.00,Default,,0,0,0,,{\\p1}m 0 0 l 100 0 100 100{\\p0}
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "windows-1252"])
@pytest.mark.parametrize(
    ("suffix", "text"),
    [(".srt", SRT), (".vtt", VTT), (".VTT", SCROLLING), (".ass", ASS)],
    ids=["srt", "vtt", "scrolling", "ass"],
)
def test_only_the_speech_is_kept_however_the_file_was_saved(tmp_path, suffix, text, encoding):
    path = tmp_path / f"film{suffix}"
    path.write_text(text, encoding, newline="\n" if encoding == "utf-8" else "\r\n")
    cues = [(cue.start, round(cue.end), cue.text) for cue in read_cues(path)]
    assert cues == [(1, 2, "Café & tea, please"), (3, 4, "2 < 3")]


@pytest.mark.parametrize(
    "rest", ["00:03,000 --> 00:00:04,000\ntwo", "00:00:03 --> 00:00:04\ntwo", "00:00:0"]
)
def test_a_broken_time_is_not_taken_for_speech(tmp_path, rest):
    path = tmp_path / "film.srt"
    path.write_text(f"1\n00:00:01,000 --> 00:00:02,000\n10:30\n\n2\n{rest}")
    with pytest.raises(InputError, match=r"film\.srt, line 6: expected two whole times"):
        read_cues(path)


def write(path, cues):
    mark = "." if path.suffix == ".vtt" else ","
    text = "WEBVTT\n\n" if path.suffix == ".vtt" else ""
    for number, (*times, said) in enumerate(cues, 1):
        start, end = (f"00:{int(t // 60):02}:{t % 60:06.3f}".replace(".", mark) for t in times)
        text += f"{number}\n{start} --> {end}\n{said}\n\n"
    path.write_text(text, "utf-8")
    return path


def said(path):
    return [f"{cue.speaker}|{cue.text}".removeprefix("|") for cue in read_cues(path)]


@pytest.mark.parametrize("suffix", [".srt", ".vtt"])
@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        ("The set {1, 2} is small.", None),
        ("a < b and c > d, or a<b and c>d", None),
        ("I went (twice) to see f(x) and a[0] at 10:30.", None),
        ("-5 degrees - and R&D said: no", None),
        ("می\u200cروم", None),
        ("The year was\n1984", ["The year was 1984"]),
        ("\u202bשלום\u202c &lrm;you\u200f", ["שלום you"]),
        ("[door\nslams] Who? (GASPS) You! (sighs)", ["Who? You!"]),
        ("(soft music)\n♪ ♪\n（笑）", []),
        ("♪ La la ♪", ["La la"]),
        ("MAN #2 (V.O.): Stop\nthere.\nÉVA (on radio):\nNo.", ["MAN #2|Stop there.", "ÉVA|No."]),
        ("- Ready?\n-[laughs]\n- BO: Yes. - Go.", ["Ready?", "BO|Yes.", "Go."]),
    ],
)
def test_words_stay_and_annotations_go(tmp_path, suffix, shown, expected):
    path = write(tmp_path / f"film{suffix}", [(1, 2, shown), (5, 6, "Bye.")])
    assert said(path) == [*([shown] if expected is None else expected), "Bye."]


def test_each_voice_is_a_turn_and_a_reading_is_not_said(tmp_path):
    text = "<v.loud Ann &amp; Bo>Hi</v> <v Cy><ruby>猫<rt>ねこ</rt></ruby>\n<i>ね</i>"
    assert said(write(tmp_path / "film.vtt", [(1, 2, text)])) == ["Ann & Bo|Hi", "Cy|猫 ね"]


def test_among_capitals_a_name_must_come_again(tmp_path):
    texts = ["BO: HI.", "LISTEN: NO.", ">> CY: WHY?", "BO: SO."]
    path = write(tmp_path / "film.srt", [(2 * i, 2 * i + 1, t) for i, t in enumerate(texts)])
    assert said(path) == ["BO|HI.", "LISTEN: NO.", "CY|WHY?", "BO|SO."]


@pytest.mark.parametrize(
    ("cues", "expected"),
    [
        ([(0, 1, "No."), (1, 2, "No."), (2.04, 3, "No."), (3.1, 4, "No.")], ["No.", "No."]),
        ([(0, 1, "I"), (1, 2, "I want"), (2, 3, "I want tea"), (3, 4, "ok")], ["I want tea", "ok"]),
        ([(0, 1, "a"), (1, 2, "b\na"), (2, 3, "b")], ["a", "b"]),
        ([(0, 2, "a"), (1, 3, "b"), (2, 4, "a")], ["a", "b"]),
        ([(0, 1, "-Ok?\n-Yes."), (1, 2, "-Sure?\n-Yes.")], ["Ok?", "Yes.", "Sure?", "Yes."]),
        ([(0, 1, "<v Ann>Hi."), (1, 2, "<v Bo>Hi.")], ["Ann|Hi.", "Bo|Hi."]),
    ],
)
def test_text_that_stays_on_the_screen_is_said_once(tmp_path, cues, expected):
    assert said(write(tmp_path / "film.vtt", cues)) == expected


@given(st.lists(st.integers(0, 99), min_size=4, unique=True), st.integers(2, 4), st.booleans())
def test_scrolling_captions_give_each_line_once(tmp_path, numbers, rows, pauses):
    lines = [f"line {number}." for number in numbers]
    shown = ["\n".join(lines[max(0, i + 1 - rows) : i + 1]) for i in range(len(lines))]
    cues = [(2 * i, 2 * i + 2 - pauses, text) for i, text in enumerate(shown)]
    assert said(write(tmp_path / "film.srt", cues)) == lines


def test_ass_gives_names_in_its_own_order_of_fields_and_no_effects(tmp_path):
    events = [
        r"Default,,fx,{\pos(1,2)}so",
        r"Signs,,,BAKERY",
        r"Default,,,{\move(1,2,3,4)}BUS",
        r"Default,Ann,,{\pos(1,2)}{\k20}Well, {\k30}&amp; <b>so{a note}",
    ]
    text = "[Events]\nFormat: Start, End, Style, Actor, Effect, Text\n"
    text += "".join(f"Dialogue: 0:00:01.00,0:00:02.00,{event}\n" for event in events)
    (tmp_path / "film.ass").write_text(text)
    assert read_cues(tmp_path / "film.ass") == [Cue(1, 2, "Well, &amp; <b>so", "Ann")]


def test_subtitles_alone_are_a_corpus_of_text(tmp_path):
    write(tmp_path / "film.en.srt", [(1, 2, "ANN: Hi."), (3, 4, "Hello."), (70, 71, "Bye.")])
    write(tmp_path / "film.fr.srt", [(1, 2, "Salut.")])
    raw = ingest(tmp_path, TRAIN_ONLY, "--language en")
    assert episodes(raw) == [["Hi.", "Hello."], ["Bye."]]
    assert speakers(raw) == ["ANN", "", ""]
