"""Low-light enhancement of the colour image."""

from __future__ import annotations

import cv2
import numpy as np

_DIM_LEVEL = 28
_SMALL_LIGHTS_SHARE = 0.02
_MIN_SIGNAL_TO_NOISE = 0.35
_PATCH = 15
_BLUR_AT_EQUAL_NOISE, _MAX_BLUR = 2.0, 3.5
_CHROMA_BLUR = 5  # times that of brightness


def brighten(rgb: np.ndarray, dark_below: float = 0) -> tuple[np.ndarray, bool]:
    """Denoise and stretch a dim image; others pass unchanged.

    Also says if it is dark: only noise, or with a signal-to-noise ratio under `dark_below`.
    """
    # Brightness is judged on patches, since single pixels are noisy in the dark.
    patches = cv2.blur(rgb[::4, ::4], (3, 3))
    if np.mean(patches >= _DIM_LEVEL) > _SMALL_LIGHTS_SHARE:
        return rgb, False
    # Small lights such as standby LEDs are removed, or they would take the whole contrast range.
    lights = cv2.dilate((patches.max(2) >= _DIM_LEVEL).astype(np.uint8), np.ones((3, 3), np.uint8))
    pixels = rgb.astype(np.float32)
    pixels[cv2.resize(lights, rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST) > 0] = np.median(
        patches
    )
    grey = cv2.transform(pixels, np.full((1, 3), 1 / 3))
    signal = float(cv2.blur(grey, (_PATCH, _PATCH)).std())
    noise = float((grey - cv2.blur(grey, (3, 3))).std())
    if signal <= _MIN_SIGNAL_TO_NOISE * noise + 1e-3:
        return rgb, True

    blur = min(_MAX_BLUR, _BLUR_AT_EQUAL_NOISE * (noise / signal) ** 0.5 + 1e-3)
    brightness = cv2.GaussianBlur(grey, (0, 0), blur)
    window = 2 * round(1.5 * _CHROMA_BLUR * blur) + 1
    chroma = cv2.blur(pixels - grey[..., None], (window, window))
    low, high = np.percentile(brightness[::4, ::4], (1, 99))
    stretched = 10 + (brightness[..., None] + chroma - low) * (220 / max(high - low, 1))
    return stretched.clip(0, 255).astype(np.uint8), signal < dark_below * noise
