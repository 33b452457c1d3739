//! What the source file shows about a function, and its tokens don't.

use syn::{Block, Signature};

/// Knows nothing if the file can't be read.
pub struct Surroundings {
    pub file: String,
    pub first_line: usize,
    /// The function's lines, so that errors can show them where the file is absent.
    pub text: String,
    /// The code before the function, in each block that encloses it, outermost first.
    scopes: Vec<String>,
}

impl Surroundings {
    pub fn of(signature: &Signature, body: &Block) -> Surroundings {
        let (braces, keyword) = (body.brace_token.span.join(), signature.fn_token.span);
        let read = |span: proc_macro2::Span| {
            span.local_file().and_then(|path| std::fs::read_to_string(path).ok()).unwrap_or_default()
        };
        let (contents, first_line) = (read(braces), keyword.start().line.min(braces.start().line).max(1));
        let text = contents.lines().take(braces.end().line).skip(first_line - 1).collect::<Vec<_>>().join("\n");
        let contents = if keyword.file() == braces.file() { contents } else { read(keyword) };
        let line_start: usize =
            contents.split_inclusive('\n').take(keyword.start().line.saturating_sub(1)).map(str::len).sum();
        let end =
            line_start + contents[line_start..].chars().take(keyword.start().column).map(char::len_utf8).sum::<usize>();
        Surroundings { file: braces.file(), first_line, text, scopes: scopes(&contents[..end]) }
    }

    /// Whether the function is directly inside an `impl` or `trait` block, where its bare name doesn't mean it.
    pub fn is_associated(&self) -> bool {
        let Some([outer, _]) = self.scopes.last_chunk() else { return false };
        let header = outer.rsplit(';').next().unwrap_or_default();
        words(header)
            .find(|word| matches!(*word, "impl" | "trait" | "fn" | "mod"))
            .is_some_and(|word| matches!(word, "impl" | "trait"))
    }

    /// Whether the file defines or imports a macro of this name where the function can see it.
    pub fn shadows_macro(&self, name: &str) -> bool {
        self.scopes.iter().flat_map(|scope| scope.split(';')).any(|statement| {
            let words: Vec<&str> = words(statement).collect();
            words.windows(2).any(|pair| pair == ["macro_rules", name])
                || (words.contains(&"use") && words.contains(&name) && !words.contains(&"std"))
        })
    }
}

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The code of each block that is open at the end of `text`. A closed block becomes `;`, except in a `use`. Comments,
/// literals, and the `;` of array types are left out.
fn scopes(mut text: &str) -> Vec<String> {
    let (mut outer, mut scope, mut brackets) = (Vec::new(), String::new(), 0_usize);
    while let Some(place) = text.find(['{', '}', '[', ']', ';', '"', '\'', '/']) {
        let (code, rest) = text.split_at(place);
        scope.push_str(code);
        text = &rest[1..];
        match rest.as_bytes()[0] {
            b'{' => outer.push(std::mem::take(&mut scope)),
            b'}' => {
                let inner = std::mem::replace(&mut scope, outer.pop().unwrap_or_default());
                let is_import = words(scope.rsplit(';').next().unwrap_or_default()).take(4).any(|word| word == "use");
                scope.push_str(if is_import { &inner } else { ";" });
            }
            b'[' => brackets += 1,
            b']' => brackets = brackets.saturating_sub(1),
            b';' if brackets == 0 => scope.push(';'),
            _ => text = after_literal(code, rest).unwrap_or(text),
        }
    }
    outer.push(scope + text);
    outer
}

/// What follows the comment, string or character that `text` starts with. `before` shows whether a string is raw.
fn after_literal<'a>(before: &str, text: &'a str) -> Option<&'a str> {
    let after = |text: &'a str, end: &str| text.split_once(end).map_or("", |parts| parts.1);
    let (mut chars, prefix) = (text.chars(), before.trim_end_matches('#'));
    match (chars.next()?, chars.clone().next()?) {
        ('/', '/') => Some(after(text, "\n")),
        ('/', '*') => Some(after(text, "*/")),
        ('"', _) if prefix.ends_with('r') => Some(after(&text[1..], &format!("\"{}", &before[prefix.len()..]))),
        // Any other `'` begins a lifetime.
        (quote @ ('"' | '\''), first) if quote == '"' || first == '\\' || chars.clone().nth(1) == Some('\'') => loop {
            match chars.next()? {
                '\\' => drop(chars.next()),
                c if c == quote => return Some(chars.as_str()),
                _ => {}
            }
        },
        _ => None,
    }
}
