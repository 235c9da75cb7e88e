"""Whether an edit shows, by dlib's landmarks and plain colour."""

import cv2
import numpy as np

from facesmith.evaluation.landmarks import lips_mask, skin_mask


class Seen:
    def __init__(self, landmarker, face, image):
        pixels = face.frame.cut(np.asarray(image), 400)
        box = landmarker.box(face.frame.cut(face.photo.pixels, 400))
        self.lab = cv2.cvtColor(pixels.astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
        self.points, self.identity = landmarker.points(pixels, box), landmarker.identity(pixels, box)
        self.skin = skin_mask(pixels.shape, self.points)
        self.lips = np.median(self.lab[lips_mask(pixels.shape, self.points)], 0)
        self.hair = np.median(self.lab[35:60, 160:240], (0, 1))
        self.forehead = np.median(self.lab[115:145, 165:235, 0])
        self.mouth_width = np.linalg.norm(self.points[54] - self.points[48])
        self.bridge = np.abs(np.diff(self.lab[170:200, 192:208, 0].mean(1))).max()

    def skin_change(self, old):
        """ΔE of the cheeks and nose, but for the pixels that a dark frame has come to cover."""
        bare = old.skin & (self.lab[..., 0] > old.lab[..., 0] - 25)
        assert bare.sum() > 0.8 * old.skin.sum()
        return np.linalg.norm(np.median(self.lab[bare], 0) - np.median(old.lab[bare], 0))


SHOWS = {
    "blond hair": lambda old, new: old.hair[0] < 35 and new.hair[0] > 45 and new.hair[2] > 12,
    "gray hair": lambda old, new: new.hair[0] > 45 and np.hypot(*new.hair[1:]) < 9,
    "wearing lipstick": lambda old, new: new.lips[1] > old.lips[1] + 8,
    "smiling": lambda old, new: new.mouth_width > 1.08 * old.mouth_width,
    "bangs": lambda old, new: new.forehead < old.forehead - 15,
    "eyeglasses": lambda old, new: new.bridge > 2 * old.bridge,
}
