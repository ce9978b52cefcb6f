"""From voxels to clean region series."""
