//! Putting a page together. Users' text is only ever in its JSON.

use std::fmt::{self, Display};

use crate::contexts::json::Json;

/// The markup, styles and scripts of one kind of page.
pub struct Assets {
    html: &'static str,
    css: &'static str,
    scripts: &'static [&'static str],
}

pub const GRAPH: Assets = Assets {
    html: include_str!("assets/graph.html"),
    css: include_str!("assets/graph.css"),
    scripts: &[include_str!("assets/layout.js"), include_str!("assets/scene.js"), include_str!("assets/graph.js")],
};

pub const FUNCTION: Assets = Assets {
    html: include_str!("assets/function.html"),
    css: include_str!("assets/function.css"),
    scripts: &[include_str!("assets/changes.js"), include_str!("assets/function.js")],
};

impl Assets {
    /// `fields` are the other members of the page's data.
    pub fn page(&self, title: &str, notice: &str, fields: fmt::Arguments<'_>) -> String {
        let (head, shell) = include_str!("assets/shell.html").split_once("</head>").expect("the shell has a head");
        let (base_css, base_js) = (include_str!("assets/base.css"), include_str!("assets/base.js"));
        let (Assets { html, css, .. }, scripts) = (self, self.scripts.join("\n"));
        let (title, notice) = (Json(title), Json(notice));
        format!(
            "{head}<style>\n{base_css}\n{css}</style>\n</head>{shell}{html}\
             <script id=\"data\" type=\"application/json\">{{\"title\":{title},\"notice\":{notice},{fields}}}</script>\n\
             <script>\n\"use strict\";\n{base_js}\n{scripts}</script>\n</body>\n</html>\n"
        )
    }
}

/// A JSON array of items that are JSON already.
pub fn list(items: impl IntoIterator<Item: Display>) -> String {
    format!("[{}]", items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(","))
}

/// An item that is JSON already, or `null`.
pub fn or_null(item: Option<impl Display>) -> String {
    item.map_or("null".into(), |item| item.to_string())
}
