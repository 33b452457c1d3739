//! What the source file shows about a function, and its tokens don't.

use proc_macro2::Span;
use syn::{Block, Signature};

use crate::crate_text::{read, scan, words};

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
        let (contents, first_line) = (read(braces.local_file()), keyword.start().line.min(braces.start().line).max(1));
        let text = contents.lines().take(braces.end().line).skip(first_line - 1).collect::<Vec<_>>().join("\n");
        Surroundings { file: braces.file(), first_line, text, scopes: scopes_before(keyword) }
    }

    /// The crate that the file imports `name` from, where the function can see it.
    pub fn imports_from(&self, name: &str) -> Option<&str> {
        self.scopes.iter().rev().flat_map(|scope| scope.split(';')).find_map(|statement| {
            let mut import = words(statement).skip_while(|word| *word != "use").skip(1);
            import.next().filter(|_| import.any(|word| word == name))
        })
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

/// The code before `span` in each block that encloses it, outermost first.
pub fn scopes_before(span: Span) -> Vec<String> {
    let (contents, start) = (read(span.local_file()), span.start());
    let line_start: usize = contents.split_inclusive('\n').take(start.line.saturating_sub(1)).map(str::len).sum();
    let end = line_start + contents[line_start..].chars().take(start.column).map(char::len_utf8).sum::<usize>();
    scan(&contents[..end], |_, _| {})
}
