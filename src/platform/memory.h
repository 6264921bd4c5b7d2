#pragma once

#include <cstddef>
#include <string_view>

namespace gradfuse::detail {

inline constexpr size_t huge_page = size_t{2} << 20;

/// Asks for huge pages wherever a whole one lies inside the memory.
void advise_huge_pages(void* memory, size_t bytes);

/// Returns null if there is no memory. `std::free` releases it.
void* allocate_aligned(size_t bytes, size_t alignment);

/// Lets the system take the whole huge pages of this memory if it runs short, until they are next
/// written. Their contents are then lost.
void offer_pages(void* memory, size_t bytes);

/// Gives the C library's free memory back to the system.
void trim_heap();

/// Lets the system reclaim the pages of a part of a mapped file. Reading them again still works.
void drop_pages(std::string_view mapped);

}  // namespace gradfuse::detail
