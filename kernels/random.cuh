// The draws of src/random.rs, bit for bit.
#pragma once
#include "common.cuh"

struct Key {
    u64 bits;

    DEVICE Key with(u64 number) const {
        u64 x = bits + (number + 1) * 0x9e3779b97f4a7c15ull;
        x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ull;
        x = (x ^ (x >> 27)) * 0x94d049bb133111ebull;
        return {x ^ (x >> 31)};
    }
    DEVICE u32 draw(u32 item) const {
        u32 x = item + u32(bits);
        x = ((x ^ (x >> 16)) * 0x7feb352du) ^ u32(bits >> 32);
        x = (x ^ (x >> 15)) * 0x846ca68bu;
        return x ^ (x >> 16);
    }
    DEVICE u32 below(u32 item, u32 bound) const { return u32(__umul64hi(with(item).bits, bound)); }
};

struct Dropout {
    Key key;
    u32 threshold;
    float scale;

    DEVICE bool keeps(u32 item) const { return threshold == 0 || key.draw(item) >= threshold; }
    DEVICE float factor(u32 item) const { return keeps(item) ? scale : 0.0f; }
};
