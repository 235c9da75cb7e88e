"""XploreGAN: attributes discovered in unlabeled faces, and translation to them."""
