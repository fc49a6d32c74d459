import numpy as np
import pytest
from skimage.measure import label

from experiments.datasets import mosaics


def compute_region_means(mosaic):
    labels = np.unique(mosaic.truth)
    return {k: mosaic.image[mosaic.truth == k].mean(axis=0, dtype=float) for k in labels}


@pytest.mark.parametrize("offset", [0, 0.03])
def test_hoang_quadrants_differ_only_as_the_caption_says(offset):
    mosaic = mosaics.generate_hoang_mosaic(seed=3, offset=offset)
    means = compute_region_means(mosaic)
    assert len(means) == 5
    difference = means[mosaics.BOTTOM_LEFT] - means[mosaics.TOP_LEFT]
    np.testing.assert_allclose(difference, offset, atol=1e-6)
    assert means[mosaics.TOP_RIGHT].mean() == pytest.approx(means[mosaics.TOP_LEFT].mean())
    down, across = np.abs(np.gradient(mosaic.image.mean(axis=-1)))
    assert down[:50, :50].mean() > 3 * across[:50, :50].mean()
    assert across[-50:, :50].mean() > 3 * down[-50:, :50].mean()


def test_the_shadow_darkens_part_of_one_region():
    shaded, lit = mosaics.generate_hoang_mosaic(), mosaics.generate_hoang_mosaic(shadow=False)
    assert set(shaded.truth[shaded.shadow]) == {mosaics.BOTTOM_RIGHT}
    assert not lit.shadow.any()
    np.testing.assert_array_equal(shaded.image[..., 1] < 0.8 * lit.image[..., 1], shaded.shadow)


def test_granite_tiles_are_alike_as_named():
    spreads = {}
    for kind in mosaics.GRANITE_KINDS:
        mosaic = mosaics.generate_granite_mosaic(kind)
        means = np.array(list(compute_region_means(mosaic).values()))
        edges = np.abs(np.diff(mosaic.image.mean(axis=-1), append=0)) > 0.2
        density = [edges[mosaic.truth == k].mean() for k in range(1, 5)]
        hues = means / means.sum(axis=1, keepdims=True)
        spreads[kind] = np.ptp(hues, axis=0).max(), max(density) / min(density)
    assert spreads["colour"][0] < spreads["both"][0] < spreads["coarseness"][0]
    assert spreads["colour"][1] > spreads["both"][1] > spreads["coarseness"][1]


def test_random_mosaics_follow_their_seed():
    first, again, other = (mosaics.generate_random_mosaic(9, seed, (64, 96)) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.image, again.image)
    assert (first.truth != other.truth).any()
    assert first.image.shape == (64, 96, 3) and first.image.dtype == np.float32
    assert first.image.min() >= 0 and first.image.max() <= 1
    assert list(np.unique(first.truth)) == list(range(1, 10))


@pytest.mark.parametrize("seed", [0, 1])
def test_fixed_textures_keep_their_labels(seed):
    textures = [np.full((10, 10, 3), k / 4, np.float32) for k in (1, 2, 3)]
    mosaic = mosaics.generate_random_mosaic(3, seed, 96, textures, n_regions=12)
    np.testing.assert_array_equal(4 * mosaic.image[..., 0], mosaic.truth)
    assert label(mosaic.truth).max() > 3
