"""Groups of the public data sets, over which scores are averaged."""

SMALL_DATASETS = ("cracks", "isbi", "nuclei", "superalloy", "magnetic")  # thin or small classes
WIDE_DATASETS = ("luad", "adp", "uhcs", "deepglobe", "dubai", "hyta", "grabcut")
REAL_DATASETS = (*SMALL_DATASETS, *WIDE_DATASETS)
NINE_DATASETS = ("nuclei", "superalloy", *WIDE_DATASETS)  # also scored without markers
# The class "object" is a different thing in each image of grabcut, so no model transfers.
NON_TRANSFER_DATASETS = ("grabcut",)
TRANSFER_DATASETS = tuple(name for name in REAL_DATASETS if name not in NON_TRANSFER_DATASETS)

# The current constants were not chosen on these. Those of an earlier release were chosen on the
# last two, so their images count as tuned on.
UNTUNED_DATASETS = ("isbi", "magnetic", "grabcut")
VALIDATION_DATASETS = (*UNTUNED_DATASETS, "adp", "deepglobe")
