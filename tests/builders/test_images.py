import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from skimage.color import rgb2lab

from bagwise import ImageBuilder

PHOTO = np.random.default_rng(0).integers(0, 256, (40, 70, 3), np.uint8)


def build(*images, **settings):
    return ImageBuilder(**settings).fit_transform(list(images))


def boxes(bags):
    return np.column_stack([bags.instance_info[key] for key in ("x", "y", "width", "height")])


def test_colour_matches_the_patch_that_provenance_names():
    bags = build(PHOTO)
    assert boxes(bags).tolist() == [[x, y, 32, 32] for y in (0, 8) for x in (0, 32, 38)]
    vectors = np.vstack([bags.instances, bags.global_features])
    for vector, (x, y, width, height) in zip(vectors, [*boxes(bags), (0, 0, 70, 40)], strict=True):
        lab = rgb2lab(PHOTO[y : y + height, x : x + width]).reshape(-1, 3)
        assert_allclose([vector[:3], vector[-3:]], [lab.mean(0), lab.std(0)], atol=1e-3)


def test_features_mean_what_their_names_say():
    y, x = np.mgrid[:32, :32]
    waves = {"vertical": x, "horizontal": y, "rising": x + y, "falling": x - y}
    cases = {f"{name} edges": (1 + np.sin(wave / 2)) / 2 for name, wave in waves.items()}
    colours = {"red": (1.0, 0, 0), "cyan": (0, 1.0, 1), "blue": (0, 0, 1.0)}
    cases |= {f"{name} hue": np.tile(rgb, (32, 32, 1)) for name, rgb in colours.items()}
    for name, image in cases.items():
        bags = build(image)
        values = dict(zip(bags.feature_names, bags.instances[0], strict=True))
        assert max((n for n in values if n.endswith(name.split()[1])), key=values.get) == name


def test_every_way_to_store_an_image_gives_the_same_bag(tmp_path):
    grey = PHOTO[:, :, 0]
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "deep.png")
    Image.fromarray(grey).convert("P").save(tmp_path / "palette.png")
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(grey)).save(tmp_path / "turned.png", exif=exif)
    opaque = np.dstack([grey, grey, grey, np.full_like(grey, 255)])
    forms = [grey, grey / 255, opaque, Image.fromarray(grey), *tmp_path.iterdir()]
    for matrix in list(bags := build(*forms))[1:]:
        assert_allclose(matrix, bags[0], atol=0.01)
    clear, white = build(np.zeros((8, 8, 4)), np.ones((8, 8)))
    assert_array_equal(clear, white)


def test_shrunk_and_tiny_images_keep_their_own_coordinates():
    bags = build(np.zeros((128, 256)), np.zeros((1, 5)), max_side=64)
    assert boxes(bags).tolist() == [[0, 0, 128, 128], [128, 0, 128, 128], [0, 0, 5, 1]]


def test_an_embedding_sees_patches_and_the_whole_image():
    bags = build(PHOTO, embed=lambda batch: batch.mean(axis=(1, 2)))
    assert_allclose(bags.instances[1], PHOTO[:32, 32:64].mean(axis=(0, 1)))
    assert_allclose(bags.global_features[0], PHOTO.mean(axis=(0, 1)), atol=0.5)


def test_mistakes(tmp_path):
    Image.fromarray(PHOTO).save(cut := tmp_path / "cut.png")
    cut.write_bytes(cut.read_bytes()[:500])
    for image, message in [
        (cut, "Cannot read the image .*cut.png"),
        (tmp_path / "gone.png", "gone.png does not exist"),
        (PHOTO * 1.0, "bag 1 holds float64 values outside 0 to 1"),
        (np.full((4, 4), np.nan), "bag 1 holds"),
        (PHOTO.transpose(2, 0, 1), r"bag 1 has shape \(3, 40, 70\)"),
    ]:
        with pytest.raises(ValueError, match=message):
            build(PHOTO, image)
