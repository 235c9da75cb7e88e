"""Which cluster stands for which attribute. It is decided on generated faces, never on the photos that are scored."""

from collections.abc import Mapping
from functools import cache
from statistics import mean

from tqdm import tqdm

from facesmith.evaluation.bench import Bench, Wanted
from facesmith.evaluation.judge import Look, Sitting
from facesmith.inversion.carry_back import drafts
from facesmith.inversion.face import Face
from facesmith.xploregan.translator import Method, XploreGANTranslator

_POOL = 24
_ROUNDS = ((2, 8), (8, 1))  # faces to try each remaining cluster on, and how many clusters stay


def match_clusters(
    translator: XploreGANTranslator, method: Method, bench: Bench, attributes: Mapping[str, Wanted]
) -> dict[str, int]:
    """For each attribute, the cluster that most often gives it to faces that lack it, and then changes them least."""
    studio = translator.studio

    @cache
    def seated(seed: int) -> tuple[Face, Sitting]:
        face = drafts([studio.sample(seed, 0.7)])[0]
        return face, bench.seat(face)

    @cache
    def look(seed: int, cluster: int) -> Look:
        face, sitting = seated(seed)
        return sitting.look(bench.crop(face, translator.translate(face, cluster, method=method)))

    def merit(cluster: int, seeds: list[int], wanted: Wanted, last: bool) -> float:
        """Until the last round, ties go to the greater change: a near miss beats a cluster that does nothing."""
        scores = [seated(seed)[1].compare(look(seed, cluster), wanted) for seed in seeds]
        return mean(
            (s["shown"] or 0)
            - (s["sex changed"] or 0) * ("Male" not in wanted)
            + (s["identity"] or 0) * (-0.25 if last else 0.25)
            for s in scores
        )

    # The same few faces serve for every attribute where they can, so those that lack the most come first.
    seeds = sorted(range(_POOL), key=lambda seed: -sum(map(seated(seed)[1].lacks, attributes.values())))
    matches = {}
    for name, wanted in tqdm(attributes.items(), desc=f"matching clusters ({method})"):
        lacking = [seed for seed in seeds if seated(seed)[1].lacks(wanted)] or seeds
        clusters = [cluster.id for cluster in translator.clusters]
        for faces, kept in _ROUNDS:
            clusters = sorted(clusters, key=lambda cluster: -merit(cluster, lacking[:faces], wanted, kept == 1))[:kept]
        matches[name] = clusters[0]
    return matches
