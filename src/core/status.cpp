#include <gradfuse/status.h>

#include <array>

namespace gradfuse {

std::string_view to_string(Status status) noexcept {
  constexpr std::array names = {"Ok",       "WrongSize", "WrongDType",  "BadBuffer",
                                "BadIndex", "BadValue",  "NotConverged"};
  const auto position = static_cast<size_t>(status);
  return position < names.size() ? names[position] : "unknown";
}

}  // namespace gradfuse
