//! Tells a page, such as a server's apology, from data.

/// How much of a body decides.
pub const OPENING: usize = 1024;

/// `is_labelled` says that the server calls it HTML. That alone is too little, since scripts that serve
/// data often leave the label at its default.
pub fn is_page(opening: &[u8], is_labelled: bool) -> bool {
    let start = String::from_utf8_lossy(opening).to_ascii_lowercase();
    let start = start.trim_start_matches('\u{feff}').trim_start();
    let opens_with = |tags: &[&str]| tags.iter().any(|tag| start.starts_with(tag));
    let has_markup = opens_with(&["<"]) || ["</", "<br", "<p>"].iter().any(|tag| start.contains(tag));
    opens_with(&["<!doctype html", "<html", "<h1>", "<body", "<head>"])
        || opens_with(&["<?xml", "<!--"]) && start.contains("<html")
        || is_labelled && has_markup && !opens_with(&["<?xml"]) && !start.contains('\0')
}
