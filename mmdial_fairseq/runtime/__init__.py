"""Running fast on this machine: precision, packed and int8 products, and the allocator."""
