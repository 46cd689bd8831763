"""The filter's recursion against the Gaussian that it stands for, written out whole."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from crbtrack.radio.filtering import likelihood as module
from crbtrack.radio.filtering.error_states import STIR_M_S
from crbtrack.radio.filtering.likelihood import BLUR, Likelihood
from crbtrack.radio.filtering.monitor import SiteMonitor
from crbtrack.radio.filtering.observations import Observation
from radio_sites import room

SIGMA, CORRELATION_M, STEP_M, STEP_S, STEPS = 5.0, 4.0, 0.9, 3.0, 10  # too slow to relearn the white noise


@pytest.mark.parametrize("share", [0.2, 0.8])
def test_a_paths_likelihood_is_that_of_lasting_and_white_errors(monkeypatch, share):
    monkeypatch.setattr(module, "OUTLIER_SHARE", 0.0)
    # Bearings, since a tag adds no offset of its own to them.
    site = room({"kind": "aoa", "sigma": SIGMA, "persistent_share": share, "correlation_m": CORRELATION_M})
    likelihood, steps = Likelihood(*SiteMonitor(site).source("tag", False), 0.0), np.arange(STEPS)
    headings = np.array([0.3, 0.35, 0.2])
    step_m = STEP_M * np.array([np.cos(headings), np.sin(headings)])
    paths = np.array([[3, 3], [3.5, 2.6], [2.6, 3.6]]) + steps[:, None, None] * step_m.T
    away = paths[:, :, None] - [anchor.position_m[:2] for anchor in site.anchors]
    bearings = np.degrees(np.arctan2(away[..., 1], away[..., 0]))
    change_m = np.hypot(STEP_M, STIR_M_S * STEP_S)
    lasting = np.exp(-np.abs(steps - steps[:, None]) * change_m / CORRELATION_M)
    law = multivariate_normal(cov=SIGMA**2 * (share * lasting + (1 - share) * np.eye(STEPS)))
    values = bearings[:, 0] + law.rvs(6, random_state=0).T

    likelihood.states.speed_m_s, errors, total = STEP_M / STEP_S, likelihood.states.prior(3), np.zeros(3)
    for time_s, xy_m, row in zip(STEP_S * steps, paths, values, strict=True):
        likelihood.states.predict(errors, (time_s - STEP_S, time_s), step_m)
        observation = Observation(time_s, np.arange(6), row, np.ones(6), site.model.sigma, None)
        evidence = likelihood.observe(observation, xy_m[0])
        errors = likelihood.states.opened(errors, evidence.slots)
        errors[likelihood.states.fault] = 0
        residuals = likelihood.residuals(evidence, xy_m, errors)
        residuals[BLUR] = 0
        total += likelihood.update(evidence, residuals, errors).log_likelihood
    expected = law.logpdf((values[:, None] - bearings).T).sum(axis=0)
    assert np.ptp(expected) > 3 and total == pytest.approx(expected, abs=0.01)
