#include "server/rest/pages.h"

// The build puts them in, if web/dist has them.
extern "C" [[gnu::weak]] const char covey_index_html_begin[], covey_index_html_end[],
    covey_app_js_begin[], covey_app_js_end[], covey_app_css_begin[], covey_app_css_end[],
    covey_icon_svg_begin[], covey_icon_svg_end[];

namespace covey {

bool has_dashboard() { return covey_index_html_begin != nullptr; }

std::optional<Page> find_page(const Exchange& exchange) {
  const std::string& method = exchange.head().method;
  if (!has_dashboard() || exchange.path().size() > 1 || (method != "GET" && method != "HEAD"))
    return std::nullopt;
  const std::string name = exchange.path().empty() ? "" : exchange.path().front();
  if (name.empty())
    return Page{"text/html; charset=utf-8", {covey_index_html_begin, covey_index_html_end}};
  if (name == "app.js")
    return Page{"text/javascript; charset=utf-8", {covey_app_js_begin, covey_app_js_end}};
  if (name == "app.css")
    return Page{"text/css; charset=utf-8", {covey_app_css_begin, covey_app_css_end}};
  if (name == "icon.svg") return Page{"image/svg+xml", {covey_icon_svg_begin, covey_icon_svg_end}};
  return std::nullopt;
}

void send_page(Exchange& exchange, const Page& page) {
  exchange.respond(
      200, page.type, page.bytes,
      {{"Content-Security-Policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"},
       {"Cross-Origin-Resource-Policy", "same-origin"},
       {"Referrer-Policy", "same-origin"}});
}

}  // namespace covey
