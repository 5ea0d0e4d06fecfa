#pragma once

// The dashboard's own files, which are built into the program.

#include <optional>
#include <string_view>

#include "system/http/exchange.h"

namespace covey {

struct Page {
  std::string_view type;
  std::string_view bytes;
};

bool has_dashboard();
std::optional<Page> find_page(const Exchange& exchange);
void send_page(Exchange& exchange, const Page& page);

}  // namespace covey
