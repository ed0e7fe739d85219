"""The names in SPHERE's files, and the weights of its metric."""

ACTIVITIES = {
    "a_ascend": 1.35298455691,
    "a_descend": 1.38684574053,
    "a_jump": 1.59587388404,
    "a_loadwalk": 1.35318713948,
    "a_walk": 0.347783666015,
    "p_bent": 0.661081706198,
    "p_kneel": 1.04723628621,
    "p_lie": 0.398865222651,
    "p_sit": 0.207586320237,
    "p_squat": 1.50578335208,
    "p_stand": 0.110181365961,
    "t_bend": 1.07803284435,
    "t_kneel_stand": 1.36560417316,
    "t_lie_sit": 1.17024113802,
    "t_sit_lie": 1.1933637414,
    "t_sit_stand": 1.1803704493,
    "t_stand_kneel": 1.34414875433,
    "t_stand_sit": 1.11683830693,
    "t_straighten": 1.08083910312,
    "t_turn": 0.503152249073,
}
ROOMS = ("bath", "bed1", "bed2", "hall", "kitchen", "living", "stairs", "study", "toilet")
AXES = ("x", "y", "z")
ACCESS_POINTS = ("Kitchen_AP", "Lounge_AP", "Upstairs_AP", "Study_AP")
CAMERAS = ("hallway", "kitchen", "living_room")
# In pixels: the centre, and the box's bottom right and top left. In mm: the centre, and two opposite corners.
CORNERS = {
    "centre_2d": "xy",
    "bb_2d_br": "xy",
    "bb_2d_tl": "xy",
    "centre_3d": "xyz",
    "bb_3d_brb": "xyz",
    "bb_3d_flt": "xyz",
}
VIDEO_COLUMNS = tuple(f"{corner}_{axis}" for corner, axes in CORNERS.items() for axis in axes)
