//! The manual's pages, taken apart.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub struct Page {
    /// From the top of the repository.
    pub path: PathBuf,
    pub parts: Vec<Part>,
}

pub enum Part {
    Heading(String),
    Link(String),
    /// Code within a line.
    Code(String),
    Block {
        language: String,
        text: String,
    },
}

impl Page {
    pub fn all() -> Vec<Page> {
        let files = ["README.md", "docs", "workflows"]
            .into_iter()
            .flat_map(|it| walkdir::WalkDir::new(Path::new(ROOT).join(it)).max_depth(2).sort_by_file_name())
            .map(|file| file.unwrap().into_path());
        let pages = files.filter(|path| path.extension().is_some_and(|it| it == "md"));
        pages.map(|path| Page::read(path.strip_prefix(ROOT).unwrap())).collect()
    }

    pub fn read(path: impl AsRef<Path>) -> Page {
        let markdown = fs::read_to_string(Path::new(ROOT).join(&path)).unwrap();
        let (mut parts, mut text, mut language) = (Vec::new(), String::new(), String::new());
        for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    language =
                        if let CodeBlockKind::Fenced(it) = kind { it.into_string() } else { String::new() };
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    parts.push(Part::Link(dest_url.into_string()));
                }
                Event::Text(more) => text += &more,
                Event::Code(code) => {
                    text += &code;
                    parts.push(Part::Code(code.into_string()));
                }
                Event::End(TagEnd::Heading(_)) => parts.push(Part::Heading(text.clone())),
                Event::End(TagEnd::CodeBlock) => {
                    parts.push(Part::Block { language: language.clone(), text: text.clone() });
                }
                _ => {}
            }
        }
        Page { path: path.as_ref().into(), parts }
    }

    pub fn blocks<'a>(&'a self, wanted: &'a str) -> impl Iterator<Item = &'a str> {
        self.parts.iter().filter_map(move |part| match part {
            Part::Block { language, text } if language == wanted => Some(text.as_str()),
            _ => None,
        })
    }

    /// Those that stay within the repository.
    pub fn links(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Link(to) if !to.contains("://") => Some(to.as_str()),
            _ => None,
        })
    }

    pub fn code(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| if let Part::Code(code) = part { Some(&**code) } else { None })
    }
}
