from tracegold.redact.detect import lexicon


def test_the_first_and_last_word_of_each_sorted_list_are_found():
    for kind, words in lexicon._words_by_class().items():
        assert words == sorted(words)
        for word in {words[0], words[-1]} - lexicon.OVERRIDES.keys():
            assert lexicon._listed_class(word) == kind
    assert lexicon._listed_class("\U0010ffff") is None
