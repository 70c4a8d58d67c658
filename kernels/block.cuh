// One hop of a batch, as `sample::Block` lays it out. The twins are in src/ops/cuda/block.rs.
#pragma once
#include "common.cuh"

struct Block {
    Count destinations, segments, edges;
    // Each destination's segments, and each segment's edges.
    u32 *dst_offsets, *segment_offsets;
    u32 *segment_relation, *segment_query, *segment_dst;
    u32 *edge_source, *edge_segment, *edge_id;
    // Null unless the request asked for degrees.
    float *segment_degree, *source_degree;

    DEVICE Rows by_segment() const { return {segment_offsets, nullptr, segments, edges}; }
};

// The edges in order of source. Sources are in order of relation, so both lists have the same items.
struct Outgoing {
    Rows by_source, by_relation;
    const u32* dst;
};
