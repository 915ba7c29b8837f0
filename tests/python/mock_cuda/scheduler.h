// Running a grid's blocks in turn. A block's threads are coroutines, which give way to each other at barriers.
#pragma once

#include <setjmp.h>
#include <ucontext.h>

#include "thread.h"

namespace {

const unsigned MOST_THREADS = 1024, STACK_BYTES = 128 << 10;

// A barrier opens, and counts one more passage, when all of its living threads have arrived.
struct Barrier {
    unsigned living, arrived, passages;

    void open_if_full() {
        if (arrived == living) arrived = 0, passages++;
    }
};

struct Coroutine {
    jmp_buf resume;
    bool has_stack, has_ended;
    alignas(64) char stack[STACK_BYTES];
};

Coroutine coroutines[MOST_THREADS];
Barrier block_barrier, warp_barriers[MOST_THREADS / WARP];
jmp_buf scheduler;
Thread thread;
Body body;
void** body_arguments;

void give_way() {
    if (!_setjmp(coroutines[thread.rank].resume)) _longjmp(scheduler, 1);
}

void wait_at(Barrier& barrier) {
    unsigned passages = barrier.passages;
    barrier.arrived++;
    barrier.open_if_full();
    while (barrier.passages == passages) give_way();
}

// A coroutine lasts for the process, and runs the thread of its rank in every block.
void run_threads() {
    while (true) {
        body(&thread, body_arguments);
        coroutines[thread.rank].has_ended = true;
        for (Barrier* barrier : {&block_barrier, &warp_barriers[thread.rank / WARP]}) {
            barrier->living--;
            barrier->open_if_full();
        }
        give_way();
    }
}

void resume(Coroutine& coroutine) {
    if (_setjmp(scheduler)) return;
    if (coroutine.has_stack) _longjmp(coroutine.resume, 1);
    ucontext_t start;
    getcontext(&start);
    start.uc_stack = {.ss_sp = coroutine.stack, .ss_size = STACK_BYTES};
    makecontext(&start, run_threads, 0);
    coroutine.has_stack = true;
    setcontext(&start);
}

Triple place_in(Triple size, unsigned rank) { return {rank % size.x, rank / size.x % size.y, rank / size.x / size.y}; }

void run_grid(Body kernel, Triple grid, Triple block, void** arguments) {
    body = kernel;
    body_arguments = arguments;
    thread = {.block_size = block, .grid_size = grid};
    thread.wait_for_block = [] { wait_at(block_barrier); };
    thread.wait_for_warp = [] { wait_at(warp_barriers[thread.rank / WARP]); };
    unsigned threads = block.x * block.y * block.z;
    for (unsigned number = 0; number < grid.x * grid.y * grid.z; number++) {
        thread.block = place_in(grid, number);
        for (unsigned rank = 0; rank < threads; rank++) {
            coroutines[rank].has_ended = false;
            block_barrier.living++;
            warp_barriers[rank / WARP].living++;
        }
        while (block_barrier.living > 0) {
            for (thread.rank = 0; thread.rank < threads; thread.rank++) {
                thread.index = place_in(block, thread.rank);
                if (!coroutines[thread.rank].has_ended) resume(coroutines[thread.rank]);
            }
        }
    }
}

}  // namespace
