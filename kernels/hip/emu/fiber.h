// A function that can stop and be resumed, on a stack from a pool, with AddressSanitizer told of each switch.
#ifndef KERNELS_HIP_EMU_FIBER_H
#define KERNELS_HIP_EMU_FIBER_H

#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <vector>

#if __has_include(<sanitizer/common_interface_defs.h>)
#include <sanitizer/asan_interface.h>
#endif
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define __SANITIZE_ADDRESS__ 1
#endif
#endif
#ifndef __SANITIZE_ADDRESS__
#define __sanitizer_start_switch_fiber(saved, bottom, bytes) ((void)(saved), (void)(bottom), (void)(bytes))
#define __sanitizer_finish_switch_fiber(saved, bottom, bytes) ((void)(saved), (void)(bottom), (void)(bytes))
#define __asan_unpoison_memory_region(address, bytes) ((void)0)
#endif

// The stack that was given back last is taken first, so threads that never wait all run on one, in the cache.
class stack_pool {
    boost::context::protected_fixedsize_stack source{256 << 10};
    std::vector<boost::context::stack_context> idle;
    size_t made = 0;

  public:
    struct stack {
        boost::context::stack_context memory;
        stack_pool *pool;

        boost::context::stack_context allocate() const { return memory; }
        void deallocate(boost::context::stack_context) const { pool->idle.push_back(memory); }
    };

    stack take() {
        if (idle.empty()) {
            idle.push_back(source.allocate());
            // The tops of page-aligned stacks would all compete for a few sets of the cache.
            size_t gap = made++ % 16 * 256;
            idle.back().sp = static_cast<char *>(idle.back().sp) - gap;
            idle.back().size -= gap;
        }
        stack taken = {idle.back(), this};
        idle.pop_back();
        return taken;
    }

    ~stack_pool() {
        for (boost::context::stack_context memory : idle) {
            size_t gap = -memory.size % 4096;
            memory.sp = static_cast<char *>(memory.sp) + gap;
            memory.size += gap;
            source.deallocate(memory);
        }
    }
};

class fiber {
    boost::context::fiber other; // the side that is not running
    const void *bottom = nullptr;
    size_t bytes = 0; // these two describe that side's stack

  public:
    // The function does not run before the first switch, and must then be resumed until it returns.
    void start(stack_pool &pool, void (*function)(const void *), const void *argument) {
        stack_pool::stack stack = pool.take();
        bytes = stack.memory.size;
        bottom = static_cast<char *>(stack.memory.sp) - bytes;
        // A fiber's outermost frames never return, and leave their red zones behind.
        __asan_unpoison_memory_region(static_cast<char *>(stack.memory.sp) - 4096, 4096);
        other = boost::context::fiber(std::allocator_arg, stack, [=](boost::context::fiber &&caller) {
            __sanitizer_finish_switch_fiber(nullptr, &bottom, &bytes);
            other = std::move(caller);
            function(argument);
            __sanitizer_start_switch_fiber(nullptr, bottom, bytes);
            return std::move(other);
        });
    }

    bool is_alive() const { return static_cast<bool>(other); }

    // From outside it resumes the function, and from inside it stops it.
    void switch_sides() {
        void *saved = nullptr;
        __sanitizer_start_switch_fiber(&saved, bottom, bytes);
        boost::context::fiber previous = std::move(other).resume();
        __sanitizer_finish_switch_fiber(saved, &bottom, &bytes);
        other = std::move(previous);
    }
};

#endif
