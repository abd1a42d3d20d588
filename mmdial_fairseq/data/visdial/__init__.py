"""VisDial as arrays, and the batches made from them."""
