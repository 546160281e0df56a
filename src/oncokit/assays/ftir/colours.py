"""Pseudo-colour: a hue for each tissue, and saturation for confidence."""

import numpy as np

# Okabe and Ito's seven hues stay apart under colour blindness. Tol's muted ones follow them.
HUES = (
    *("#d55e00", "#0072b2", "#cc79a7", "#e6d520", "#009e73", "#56b4e9", "#e69f00"),
    *("#332288", "#882255", "#999933", "#117733", "#ddcc77", "#aa4499", "#44aa99", "#cc6677"),
) * 5
SAFE_HUES = 7
LEVELS = 64


def palette(classes: int) -> np.ndarray:
    """(1 + classes, LEVELS, 3): white for masked pixels, then each hue from grey to full colour.

    A hue fades to the grey of its own lightness, which stays a cue to those who lack the hue.
    """
    hues = np.array([list(bytes.fromhex(hue[1:])) for hue in ("#ffffff", *HUES[:classes])])[:, None]
    grey = hues @ np.array([[0.299], [0.587], [0.114]])
    return (grey + (hues - grey) * np.linspace(0, 1, LEVELS)[:, None]).round().astype(np.uint8)


def paint(labels: np.ndarray, confidence: np.ndarray, classes: int) -> np.ndarray:
    """(rows, columns, 3). Labels count from 1. Grey is the least confidence, 1 / classes."""
    level = (np.fmax(confidence * classes - 1, 0) * ((LEVELS - 1) / (classes - 1))).astype(
        np.uint16
    )
    level += labels * np.uint16(LEVELS)
    return palette(classes).reshape(-1, 3).take(level, axis=0)
