"""CatGCN (Chen et al., TKDE 2021) and the baselines that share its embedding."""
