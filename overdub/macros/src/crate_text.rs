//! What the text of the crate shows and one item's tokens don't: which methods, aliases and constants it declares.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::tokens::compiler_arguments;

/// A method with a body and a `self`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Method {
    /// The last name in the type, `[]` for a slice or array, `()` for a tuple, or `*` if it might be any.
    pub owner: String,
    /// Empty for an inherent method.
    pub of_trait: String,
    pub takes: Takes,
    /// Whether it is a context's replacement, which often has its callee's name.
    pub is_replacement: bool,
    /// Whether any closure of the right signature will do as its argument, as with std's methods.
    pub takes_any_closure: bool,
}

/// How a method takes `self`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Takes {
    Value,
    Shared,
    Mutable,
}

#[derive(Default)]
pub struct Declarations {
    files: HashSet<PathBuf>,
    methods: HashMap<String, BTreeSet<Method>>,
    /// Each name that follows `type`, `const`, `fn`, the `as` of a `use`, or an outermost `macro_rules!`, with that
    /// word. With `where`, each method that only some of its trait's types have.
    names: HashSet<(&'static str, String)>,
    /// What imports have renamed to each name.
    originals: HashMap<String, BTreeSet<String>>,
}

thread_local! {
    static FILES: RefCell<HashMap<PathBuf, Rc<str>>> = RefCell::default();
    static DECLARATIONS: RefCell<Declarations> = RefCell::default();
}

/// The text of a file, or nothing if it can't be read.
pub fn read(path: Option<PathBuf>) -> Rc<str> {
    let load = |path: &PathBuf| std::fs::read_to_string(path).unwrap_or_default().into();
    path.map_or("".into(), |path| FILES.with_borrow_mut(|files| files.entry(path).or_insert_with_key(load).clone()))
}

/// Looks at the declarations in the crate's files, and in the file of the item being expanded.
pub fn declarations<R>(look: impl FnOnce(&Declarations) -> R) -> R {
    let root = compiler_arguments().iter().skip(1).find(|argument| argument.ends_with(".rs")).map(PathBuf::from);
    DECLARATIONS.with_borrow_mut(|declarations| {
        root.into_iter().chain(proc_macro2::Span::call_site().local_file()).for_each(|path| declarations.add(&path));
        look(declarations)
    })
}

impl Declarations {
    pub fn declares(&self, keyword: &'static str, name: &str) -> bool {
        self.names.contains(&(keyword, name.to_owned()))
    }

    pub fn methods(&self, name: &str) -> impl Iterator<Item = &Method> {
        self.methods.get(name).into_iter().flatten()
    }

    /// Whether a method of this name might need a function pointer, or a function of a certain type.
    pub fn is_particular_about_closures(&self, name: &str) -> bool {
        self.methods(name).any(|method| !method.takes_any_closure)
    }

    pub fn originals(&self, alias: &str) -> impl Iterator<Item = &String> {
        self.originals.get(alias).into_iter().flatten()
    }

    pub fn derefs(&self) -> impl Iterator<Item = &Method> {
        self.methods("deref").filter(|method| method.of_trait == "Deref")
    }

    fn add(&mut self, path: &Path) {
        if self.files.contains(path) || !path.canonicalize().is_ok_and(|path| self.files.insert(path)) {
            return;
        }
        self.files.insert(path.into());
        let text = read(Some(path.into()));
        scan(&text, |parent, header| {
            if let Some((name, method)) = method(parent, header) {
                self.methods.entry(name.to_owned()).or_default().insert(method);
            }
            if let (true, Some(rest)) = (parent.is_empty(), after_word(header, "macro_rules")) {
                self.names.extend(words(rest).next().map(|name| ("macro_rules", name.into())));
            }
        });
        let signatures = text.split("fn ").skip(1).filter_map(|rest| rest.split(['{', ';']).next());
        for signature in signatures.filter(|signature| may_exclude_types(signature)) {
            self.names.extend(words(signature).next().map(|name| ("where", name.into())));
        }
        let (folder, mut modules) = (path.parent().unwrap_or(path), Vec::new());
        for statement in text.split(';') {
            let words: Vec<&str> = words(statement).collect();
            let is_import = words.contains(&"use");
            for pair in words.windows(2) {
                let keyword = ["type", "const", "fn", "as"].into_iter().find(|keyword| *keyword == pair[0]);
                self.names.extend(keyword.filter(|&word| word != "as" || is_import).map(|word| (word, pair[1].into())));
            }
            for renaming in words.windows(3).filter(|words| is_import && words[1] == "as") {
                self.originals.entry(renaming[2].into()).or_default().insert(renaming[0].into());
            }
            if let [.., "mod", name] = words[..] {
                for folder in [folder, &path.with_extension("")] {
                    modules.extend([folder.join(format!("{name}.rs")), folder.join(name).join("mod.rs")]);
                }
            }
            let is_included = statement.contains("path") || statement.contains("include!");
            modules.extend(
                statement.split('"').filter(|part| is_included && part.ends_with(".rs")).map(|part| folder.join(part)),
            );
        }
        modules.iter().for_each(|module| self.add(module));
    }
}

fn may_exclude_types(signature: &str) -> bool {
    let bounds = after_word(signature, "where").unwrap_or_default().replace(' ', "");
    bounds.replace("Self:Sized,", "").trim_end().trim_end_matches("Self:Sized").contains("Self:")
}

/// The method that `header` begins, in the block that `parent` begins.
fn method<'a>(parent: &str, header: &'a str) -> Option<(&'a str, Method)> {
    let signature = after_word(header, "fn")?;
    let name = words(signature).next()?;
    let receiver = signature.split('(').skip(1).filter_map(|list| list.split([',', ')']).next());
    let receiver = receiver.into_iter().find(|first| words(first).any(|word| word == "self"))?;
    let takes = match receiver.split_once('&') {
        None => Takes::Value,
        Some((_, rest)) if words(rest).any(|word| word == "mut") => Takes::Mutable,
        Some(_) => Takes::Shared,
    };
    let (owner, of_trait) = match after_word(parent, "impl") {
        Some(block) if after_word(parent, "trait").is_none() => {
            let (generics, rest) = split_generics(block.trim_start());
            let (of_trait, owner) = after_word(rest, "for").map_or(("", rest), |owner| (last_name(rest), owner));
            let owner = last_name(owner);
            (if words(generics).any(|parameter| parameter == owner) { "*" } else { owner }, of_trait)
        }
        // A default method, or one in a macro.
        _ => ("*", after_word(parent, "trait").and_then(|rest| words(rest).next()).unwrap_or("*")),
    };
    let (is_replacement, takes_any_closure) =
        (header.contains("[replace("), has_one_generic_parameter(signature, name));
    Some((name, Method { owner: owner.into(), of_trait: of_trait.into(), takes, is_replacement, takes_any_closure }))
}

/// Whether a method has one parameter after `self`, whose type is generic, with no reference in its bounds.
fn has_one_generic_parameter(signature: &str, name: &str) -> bool {
    let (generics, rest) = split_generics(after_word(signature, name).unwrap_or_default());
    let Some((_, parameters)) = rest.split_once(',') else { return false };
    let before_bounds = parameters.split("where").next().unwrap_or_default().replace("::", "");
    let [_, ty] = before_bounds.split(':').collect::<Vec<_>>()[..] else { return false };
    let is_declared = |word: &str| generics.split(['<', ',']).any(|parameter| words(parameter).next() == Some(word));
    words(ty).next().is_some_and(|first| first == "impl" || is_declared(first))
        && !generics.contains('&')
        && !parameters.contains('&')
}

fn after_word<'a>(code: &'a str, word: &str) -> Option<&'a str> {
    let found = words(code).find(|found| *found == word)?;
    Some(&code[found.as_ptr().addr() - code.as_ptr().addr() + word.len()..])
}

fn split_generics(code: &str) -> (&str, &str) {
    let mut depth = 0;
    for (place, c) in code.char_indices() {
        depth += i32::from(c == '<') - i32::from(c == '>' && !code[..place].ends_with('-'));
        if depth == 0 {
            return code.split_at(if place == 0 { 0 } else { place + 1 });
        }
    }
    ("", code)
}

/// The name of the type or trait that `code` begins with.
fn last_name(code: &str) -> &str {
    let mut parts = code.split(|c: char| c.is_whitespace() || c == '&').filter(|part| !part.is_empty());
    let ty = parts.find(|part| *part != "mut" && !part.starts_with('\'')).unwrap_or_default();
    match ty.chars().next() {
        Some('[') => "[]",
        Some('(') => "()",
        _ if ty.contains('$') || ty.starts_with('<') => "*",
        _ => words(ty.split('<').next().unwrap_or_default()).last().unwrap_or("*"),
    }
}

/// The last statement of `code`.
pub fn header(code: &str) -> &str {
    code.rsplit(';').next().unwrap_or_default()
}

pub fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The code of each block that is open at the end of `text`. A closed block becomes `;`, except in a `use`. Comments,
/// literals, and the `;` of array types are left out. `on_open` sees the header of each block, after that of its
/// parent.
pub fn scan(mut text: &str, mut on_open: impl FnMut(&str, &str)) -> Vec<String> {
    let (mut outer, mut scope, mut brackets) = (Vec::new(), String::new(), 0_usize);
    while let Some(place) = text.find(['{', '}', '[', ']', ';', '"', '\'', '/']) {
        let (code, rest) = text.split_at(place);
        scope.push_str(code);
        text = &rest[1..];
        match rest.as_bytes()[0] {
            b'{' => {
                let parent = outer.last().map_or("", |parent: &String| header(parent));
                on_open(parent, header(&scope));
                outer.push(std::mem::take(&mut scope));
            }
            b'}' => {
                let inner = std::mem::replace(&mut scope, outer.pop().unwrap_or_default());
                let is_import = words(scope.rsplit(';').next().unwrap_or_default()).take(4).any(|word| word == "use");
                scope.push_str(if is_import { &inner } else { ";" });
            }
            b'[' => {
                brackets += 1;
                scope.push('[');
            }
            b']' => brackets = brackets.saturating_sub(1),
            b';' if brackets == 0 => scope.push(';'),
            _ => match after_literal(code, rest) {
                Some(after) => text = after,
                None => scope.push_str(&rest[..1]),
            },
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
