//! A fuzzer for text. It changes whole tokens and lines, and breeds from each input that gets a new kind of answer.

use std::collections::HashSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use fastrand::Rng;

/// The inputs of a run that has no `OVERDUB_FUZZ_SECONDS`.
const QUICK_RUN: usize = 1500;
const LONGEST_INPUT: usize = 20_000;
const LARGEST_CORPUS: usize = 5000;

/// What tends to break any lexer.
const AWKWARD: &str = "0 1 -1 255 256 4294967295 4294967296 18446744073709551615 18446744073709551616 1e999 1e-999 0x \
    0xffffffffffffffff 1. .5 1e 1e+ é 𝛑 ² ٣ \u{301} \u{feff} \u{a0} \u{2028} \0 \\ \" \t \r \n \r\n ( ) [ ] { } ,";

/// Words, and single other characters.
fn pieces(text: &str) -> Vec<&str> {
    let is_word = |next: char| next.is_alphanumeric() || next == '_';
    let (mut pieces, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let len =
            if is_word(first) { rest.find(|next| !is_word(next)).unwrap_or(rest.len()) } else { first.len_utf8() };
        pieces.push(&rest[..len]);
        rest = &rest[len..];
    }
    pieces
}

/// The pieces from `start` to the bracket that closes it, or a few if it opens none.
fn group(pieces: &[&str], start: usize, random: &mut Rng) -> std::ops::Range<usize> {
    let mut depth = 0;
    let closes = |piece: &&str| {
        depth += i32::from(matches!(*piece, "(" | "[" | "{")) - i32::from(matches!(*piece, ")" | "]" | "}"));
        depth <= 0
    };
    match pieces[start..].iter().position(closes) {
        Some(len @ 1..) => start..start + len + 1,
        _ => start..pieces.len().min(start + random.usize(1..8)),
    }
}

fn mutate(text: &str, donor: &str, words: &[&str], random: &mut Rng) -> String {
    if text.contains('\n') && random.u8(..5) == 0 {
        let mut lines: Vec<&str> = text.split_inclusive('\n').collect();
        let (place, other) = (random.usize(..lines.len()), random.usize(..lines.len()));
        match random.u8(..3) {
            0 => drop(lines.remove(place)),
            1 => lines.swap(place, other),
            _ => lines.insert(place, random.choice(donor.split_inclusive('\n').collect::<Vec<_>>()).unwrap_or("")),
        }
        return lines.concat();
    }
    let (mut own, mut other) = (pieces(text), pieces(donor));
    own.push("");
    other.push("");
    let place = random.usize(..own.len());
    let (own_group, word) = (group(&own, place, random), words[random.usize(..words.len())]);
    let class = |piece: &str| piece.chars().next().map(|first| (first.is_numeric(), first.is_alphabetic()));
    let (range, new) = match random.u8(..12) {
        0 => (own_group, Vec::new()),
        1 => (place..place, vec![word]),
        2 => (place..place + 1, vec![word]),
        3 | 4 => (own_group, other[group(&other, random.usize(..other.len()), random)].to_vec()),
        5 => (place..place, other[group(&other, random.usize(..other.len()), random)].to_vec()),
        6 => (place..place, own[own_group].repeat([1, 2, 35, 110, 300][random.usize(..5)])),
        // A piece of the same class mostly keeps the text well-formed, which reaches the checks behind the grammar.
        _ => {
            let pool = if random.bool() { words } else { &own[..] };
            let alike: Vec<&str> = pool.iter().copied().filter(|piece| class(piece) == class(own[place])).collect();
            (place..place + 1, Vec::from_iter(random.choice(alike)))
        }
    };
    own.splice(range, new);
    own.concat()
}

/// An error's message without the names and numbers that it quotes.
fn kind_of(error: &overdub::Error) -> String {
    let unquoted: String = error.message().split('`').step_by(2).collect();
    unquoted.split(' ').filter(|word| word.chars().all(|next| next.is_ascii_alphabetic())).take(8).collect()
}

/// Feeds `check` with descendants of `seeds`. It must not panic or be slow, and some inputs must pass and some not.
pub fn fuzz(seeds: &[&str], vocabulary: &str, check: impl Fn(&str) -> overdub::Result<()>) {
    let setting = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().expect("a whole number"));
    let duration = setting("OVERDUB_FUZZ_SECONDS").map(Duration::from_secs);
    let mut random = Rng::with_seed(setting("OVERDUB_FUZZ_SEED").unwrap_or(0));
    let words: Vec<&str> = vocabulary.split_whitespace().chain(AWKWARD.split(' ')).chain([" "]).collect();
    seeds.iter().for_each(|seed| check(seed).unwrap());
    let mut corpus: Vec<String> = seeds.iter().map(|&seed| seed.into()).collect();
    let (start, mut answers, mut inputs, mut accepted) = (Instant::now(), HashSet::new(), 0, 0);
    while duration.map_or(inputs < QUICK_RUN, |duration| start.elapsed() < duration) {
        let bound = if random.bool() { seeds.len() } else { corpus.len() };
        let mut text = corpus[random.usize(..bound)].clone();
        for _ in 0..[1, 1, 1, 2, 2, 5][random.usize(..6)] {
            text = mutate(&text, &corpus[random.usize(..corpus.len())], &words, &mut random);
            text.truncate(text.floor_char_boundary(LONGEST_INPUT));
        }
        let began = Instant::now();
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            check(&text).inspect_err(|error| assert!(error.to_string().starts_with(error.message())))
        }));
        let outcome = outcome.unwrap_or_else(|_| panic!("this input panics: {text:?}"));
        assert!(began.elapsed() < Duration::from_secs(30), "this input is slow: {text:?}");
        (inputs, accepted) = (inputs + 1, accepted + usize::from(outcome.is_ok()));
        let answer = outcome.map_or_else(|error| kind_of(&error), |()| (text.len() % 512).to_string());
        if answers.insert((answer, (text.len() + 1).ilog2())) && corpus.len() < LARGEST_CORPUS {
            corpus.push(text);
        }
    }
    println!("{inputs} inputs, {accepted} accepted, {} kinds of answer", answers.len());
    assert!(accepted > inputs / 100 && accepted < inputs / 2 + inputs / 4, "{accepted} of {inputs} were accepted");
}
