"""Feature maps as continuous, periodic functions, held as Fourier coefficients.

A spectrum is complex64 (..., rows, columns // 2 + 1): every vertical frequency, centred, and the horizontal
ones from zero up. The origin is the middle cell. Grids are small, so transforms are matrix products.
"""

import numpy as np

CUBIC_A = -0.75
PENALTY_CENTRE, PENALTY_EDGE = 1e-4, 1e-2  # at the target's centre and on its edge
PENALTY_CUT = 0.05  # coefficients under this share of the largest are dropped


def cubic_spectrum(frequency: np.ndarray) -> np.ndarray:
    """The Fourier transform of the cubic convolution kernel, at frequencies in cycles a cell."""
    w, a = 2 * np.pi * np.where(frequency == 0, 1.0, frequency), CUBIC_A
    cosines = 12 * (1 - np.cos(w)) + 6 * a * (1 - np.cos(2 * w))
    sines = (6 + 8 * a) * np.sin(w) + 2 * a * np.sin(2 * w)
    return np.where(frequency == 0, 1.0, 2 * (cosines - w * sines) / w**4)


def gaussian_spectrum(k: np.ndarray, sigma: float) -> np.ndarray:
    """The coefficients of a periodic Gaussian of height 1, whose sigma is a share of the period."""
    return np.sqrt(2 * np.pi) * sigma * np.exp(-2 * (np.pi * sigma * k) ** 2)


def penalty_coefficients(target_share: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The constant, and the terms k = 1, 2, ... along x and y, of a bowl that is low over the target.

    `target_share` is the target's width and height as shares of the period.
    """
    steepness = 4 * (PENALTY_EDGE - PENALTY_CENTRE) / target_share**2
    k = np.arange(1, 5)  # the fifth term is always under the cut
    arms = steepness[:, None] * (-1.0) ** k / (2 * (np.pi * k) ** 2)
    across, down = (arm[abs(arm) >= PENALTY_CUT * (PENALTY_CENTRE + steepness.sum() / 12)] for arm in arms)
    return PENALTY_CENTRE - 2 * float(across.sum() + down.sum()), across, down


class Domain:
    """One period: an odd grid of `cells` (columns, rows), with a target of `target_cells` in its middle."""

    def __init__(self, cells: tuple[int, int], target_cells: np.ndarray, label_sigma_cells: float) -> None:
        self.cells = columns, rows = cells
        kx, ky = np.arange(columns // 2 + 1), np.arange(rows) - rows // 2
        self._along_x = np.ascontiguousarray(_analysis(kx, columns).T)
        self._along_y = _analysis(ky, rows)
        label_x, label_y = (
            gaussian_spectrum(k, label_sigma_cells / n) for k, n in ((kx, columns), (ky, rows))
        )
        self.label = np.outer(label_y, label_x).astype(np.float32)
        # How often each coefficient occurs in the whole spectrum.
        self.counts = np.tile(np.where(kx == 0, 1, 2), (rows, 1)).astype(np.float32)

        centre, across, down = penalty_coefficients(target_cells / cells)
        self.penalty_energy = centre**2 + 2 * float(across @ across + down @ down)
        self._penalty_y = _band(np.r_[centre, down], ky[:, None] - ky)
        self._penalty_x = np.kron(_band(np.r_[0, across], kx[:, None] - kx), np.eye(2, dtype=np.float32))
        # The negative horizontal frequencies, which are not stored, are conjugates of those that are.
        mirrored = _band(np.r_[0, across], kx[:, None] + kx) * (kx[:, None] > 0)
        self._penalty_mirror = np.kron(mirrored, np.diag(np.array([1, -1], np.float32)))

    def spectrum(self, features: np.ndarray) -> np.ndarray:
        """Window and interpolate features (rows, columns, channels), and transform each channel."""
        planes = np.ascontiguousarray(features.transpose(2, 0, 1))
        lines = planes.reshape(-1, self.cells[0]) @ self._along_x.view(np.float32)
        return self._along_y @ lines.view(np.complex64).reshape(*planes.shape[:2], -1)

    def taps(self, filters: np.ndarray) -> np.ndarray:
        """The weights (rows, columns, channels) whose product with features is the score at the origin."""
        return (self._along_y.T @ (filters * self.counts) @ self._along_x.T).real.transpose(1, 2, 0)

    def penalise(self, filters: np.ndarray) -> np.ndarray:
        """Multiply by the penalty in space, which is a small convolution over frequencies."""
        parts = filters.view(np.float32)
        lines = parts.reshape(-1, parts.shape[-1])
        result = self._penalty_y @ parts
        result += (lines @ self._penalty_x).reshape(parts.shape)
        result += (lines @ self._penalty_mirror).reshape(parts.shape)[:, ::-1]
        return result.view(np.complex64)


def _analysis(k: np.ndarray, cells: int) -> np.ndarray:
    """From one axis's cells to its coefficients: a window, the DFT and the interpolation kernel."""
    places = np.arange(cells) - cells // 2
    window = np.cos(np.pi * places / (cells + 1))  # Hann's root: it leaves more background to learn from
    waves = np.exp(-2j * np.pi * np.outer(k, places) / cells)
    return (cubic_spectrum(k / cells)[:, None] / cells * waves * window).astype(np.complex64)


def _band(values: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """`values[abs(offsets)]`, and zero past their end."""
    return np.append(values, 0)[np.minimum(abs(offsets), len(values))].astype(np.float32)
