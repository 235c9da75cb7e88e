"""Names for clusters, given after they are formed. The words describe what is visible, never race or ethnicity."""

from torch import Tensor

from facesmith.xploregan.clustering import centred_ridge

# A name takes at most one phrase from each line.
VOCABULARY = [
    ["blond hair", "black hair", "brown hair", "gray hair", "red hair", "a bald head"],
    ["long hair", "short hair", "curly hair", "bangs", "a hat", "a headscarf"],
    ["eyeglasses", "sunglasses"],
    ["a big smile", "a closed smile", "a serious look", "an open mouth"],
    ["a beard", "a mustache", "stubble", "lipstick", "heavy makeup"],
    ["a baby face", "a child's face", "wrinkles", "chubby cheeks"],
    ["a turned head", "a microphone", "face paint"],
]
PHRASES = [phrase for line in VOCABULARY for phrase in line]
CAPTIONS = [f"a photo of a person with {phrase}" for phrase in PHRASES]


def name_clusters(points: Tensor, similarities: Tensor, mu: Tensor) -> list[str]:
    """points: a sample of faces (n, dim); similarities: theirs with `CAPTIONS`; mu: (clusters, dim).

    A cluster is named by what it has more of than other faces. Predicting that from μ spares embedding its members.
    """
    scores = similarities - similarities.mean(1, keepdim=True)
    scores = scores / (scores.std(0) + 1e-6)
    names = []
    for row in (mu - points.mean(0)) @ centred_ridge(points, scores, points.var(0).sum().item()):
        score = dict(zip(PHRASES, row.tolist(), strict=True))
        first, second, *_ = sorted((max(line, key=score.__getitem__) for line in VOCABULARY), key=lambda p: -score[p])
        names.append(f"{first}, {second}" if score[second] > 0.5 * score[first] else first)
    return names
