"""The site's engine: the track bank, each tag's association, smoothing and results; and the other modes."""
