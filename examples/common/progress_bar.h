#pragma once

#include <unistd.h>

#include <cstdint>
#include <iostream>
#include <string>
#include <utility>

/// A bar on the terminal's last line, which it clears when it ends. It draws nothing into a file.
class ProgressBar {
 public:
  ProgressBar(std::string label, int64_t total) : label_(std::move(label)), total_(total) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { draw(""); }

  void advance() {
    const size_t before = filled();
    ++done_;
    if (filled() == before) return;
    draw(label_ + " [" + std::string(filled(), '#') + std::string(width - filled(), '.') + "] " +
         std::to_string(done_) + "/" + std::to_string(total_));
  }

 private:
  static constexpr size_t width = 40;

  size_t filled() const { return static_cast<size_t>(done_ * int64_t{width} / total_); }
  static void draw(const std::string& line) {
    if (isatty(STDERR_FILENO) != 0) std::cerr << "\r\033[K" + line << std::flush;
  }

  std::string label_;
  int64_t total_;
  int64_t done_ = 0;
};
