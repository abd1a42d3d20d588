"""What a word is in any writing system, as patterns for the `regex` module."""

# Vowel signs, accents, and the joiners of Persian and Sinhala belong to the letter before them.
MARK = r"[\p{M}\u200c\u200d]"

# Chinese, Japanese, Thai, Lao, Khmer and Burmese put no space between words, and Korean none
# before its particles. Each character counts as a word there, which needs no dictionary.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Hangul}\p{Yi}\p{lb=CJ}\p{lb=SA}]"

CHARACTER = rf"(?={_UNSPACED})[\p{{L}}\p{{N}}]{MARK}*"
WORD = rf"{CHARACTER}|(?:(?!{_UNSPACED})[\p{{L}}\p{{Nd}}]{MARK}*)+"
