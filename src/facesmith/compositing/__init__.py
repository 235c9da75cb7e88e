"""From a photo and two renders to the edited photo: masks, priors, the compositor and blending."""
