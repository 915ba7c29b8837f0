// What the mock driver tells a kernel about the thread that runs it.
#pragma once

const unsigned WARP = 32, SHARED_BYTES = 160 << 10;

struct Triple {
    unsigned x, y, z;
};

struct Thread {
    Triple index, block, block_size, grid_size;
    // Its place in its block.
    unsigned rank;
    // Each returns once all living threads of the block, or of the warp, have called it.
    void (*wait_for_block)();
    void (*wait_for_warp)();
};

using Body = void (*)(const Thread*, void** arguments);
