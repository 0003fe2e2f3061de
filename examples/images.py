"""Find a flaw in a surface, and where it is, from labels on whole images.

The images are cut from scikit-image's photograph of gravel. Half get a small patch of its grass.
"""

import numpy as np
from skimage import data
from sklearn.pipeline import make_pipeline

import bagwise as bw

SIDE, FLAW = 128, 40


def surfaces(count: int, rows: slice, seed: int) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """Images from some `rows` of the photographs, their labels, and each flaw's top and left."""
    rng = np.random.default_rng(seed)
    gravel, grass = data.gravel()[rows], data.grass()[rows]

    def cut(photograph: np.ndarray, side: int) -> np.ndarray:
        top, left = rng.integers(np.array(photograph.shape) - side)
        return photograph[top : top + side, left : left + side].copy()

    images, y = [cut(gravel, SIDE) for _ in range(count)], np.arange(count) % 2
    corners = rng.integers(SIDE - FLAW, size=(count, 2))
    for image, (top, left) in zip(images[1::2], corners[1::2], strict=True):
        image[top : top + FLAW, left : left + FLAW] = cut(grass, FLAW)
    return images, y, corners


def main() -> tuple[float, float]:
    """Print and return the accuracy, and how often the top patch lies on the flaw."""
    train, y_train, _ = surfaces(50, slice(0, 256), seed=0)
    test, y_test, corners = surfaces(30, slice(256, 512), seed=1)
    model = make_pipeline(bw.ImageBuilder(stride=16), bw.MILEAGE()).fit(train, y_train)

    bags = model[0].transform(test)
    accuracy = model[-1].score(bags, y_test)
    top = bags.offsets[:-1] + [scores.argmax() for scores in model[-1].instance_scores(bags)]
    info = bags.instance_info
    centres = np.column_stack([info["y"] + info["height"] / 2, info["x"] + info["width"] / 2])[top]
    found = ((centres >= corners) & (centres < corners + FLAW)).all(axis=1)[y_test == 1].mean()
    print(f"Accuracy on {len(test)} new images: {accuracy:.3f}")
    print(f"The top patch is centred on the flaw in {found:.0%} of the flawed ones")
    return accuracy, found


if __name__ == "__main__":
    main()
