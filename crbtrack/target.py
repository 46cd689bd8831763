"""What crbtrack assumes of the people whom it follows."""

PERSON_HEIGHT_M, HEIGHT_SIGMA_M = 1.72, 0.1  # adults, in shoes
CHILD_HEIGHT_M, CHILD_SIGMA_M, CHILDREN = 1.25, 0.17, 0.05  # and their share of people
PERSON_WIDTH_M = 0.62  # a walker's box, averaged over stride and heading
TAG_SIGMA_M = 0.07  # a tag is worn to one side of the body's centre

WALKING_SPEED_M_S, HEADING_MEMORY_S = 1.27, 4.0  # rms, of people who stroll, walk at 1.4 m/s or stand
STROLLING_M_S = 0.5  # anyone slower is standing
AGILE_SPEED_M_S = 1.9  # what a camera's track allows for: walkers turn and stop within a step or two

# A track that is unseen for this long ends: a walker could be anywhere, and radio knows better.
HIDDEN_S = 3.0
PATIENCE_S = 10.0  # a tag that is neither heard nor seen for this long is no longer followed,
PATIENCE_GAPS = 2.5  # or for this many of its own gaps between readings, if that is longer
FIRST_PATIENCE_S, LONGEST_PATIENCE_S = 35.0, 150.0  # while its rate is not known, and at most
