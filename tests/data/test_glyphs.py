import numpy as np

from fsbench.data import catalog, glyphs
from fsbench.data.identity import SPLITS


def test_glyphs_has_enough_distinct_classes_and_is_drawn_once(capsys):
    data = catalog.open_dataset("glyphs")
    assert [len(data.members(split)) for split in SPLITS] == [101, 25, 31]
    assert len(np.unique(data.hashes)) == 157 * 40
    assert data.info.title == "glyphs (synthetic)"
    assert "synthetic" in capsys.readouterr().err
    assert catalog.open_dataset("glyphs").manifest == data.manifest


def test_a_glyph_is_seeded_and_every_character_has_several_fonts():
    samples = glyphs.collect().samples
    assert samples[77].picture.image() == samples[77].picture.image()
    assert min(len(sample.picture.fonts) for sample in samples) >= 4
