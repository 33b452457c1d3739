//! What host calls, callees and closures may see through a reference, and for how long.

use std::ops::{Index, IndexMut};

use overdub::{Reflect, overdub, reflect};

use crate::support::typed::same;

#[test]
fn a_host_method_that_only_reads_leaves_its_receiver_alone() {
    #[derive(Reflect)]
    struct Register(u32);
    impl Register {
        fn load(&self) -> u32 {
            self.0
        }

        fn store(&mut self, value: u32) {
            self.0 = value;
        }
    }
    #[overdub]
    fn nested(n: u32, sorted: &mut Vec<u32>) -> (u32, String, usize) {
        let (mut register, mut text) = (Register(1), format!("{n},"));
        register.store(register.load() + 1);
        text.truncate(text.len() - 1);
        sorted.insert(sorted.binary_search(&n).unwrap_or_else(|place| place), n);
        let mut own = sorted.clone();
        own.extend_from_slice(&[7]);
        let (borrowed, len) = (&text, text.len());
        let found = own.iter().filter(|item| own.binary_search(item).is_ok()).count();
        (register.load(), format!("{borrowed}{len}"), found)
    }
    same!(hosted nested(4, &mut sorted) with sorted = vec![1, 5, 6]);
}

#[test]
fn a_reference_goes_to_a_host_call_only_if_it_is_short_lived_or_constant() {
    fn peek(x: &[u8]) -> usize {
        x.len()
    }
    #[overdub]
    fn tail(x: &[u8]) -> &[u8] {
        &x[1..]
    }
    #[overdub]
    fn short(x: &[u8], maybe: Option<&[u8]>) -> (usize, String, u32) {
        let word = u32::from_le_bytes(x[..4].try_into().unwrap());
        let lens = peek(tail(x)) + maybe.map_or(0, |x| peek(x)) + usize::from(x[1..].starts_with(b"ab"));
        (lens, x.iter().max().unwrap().to_string(), word)
    }
    #[overdub]
    fn promoted(flag: bool) -> usize {
        peek(if flag { &[1, 1] } else { &[2, 2] })
    }
    same!(hosted short(b"xabz", Some(b"12")));
    assert!(reflect(promoted).unwrap_err().message().contains("may be `'static`"));
}

#[test]
fn a_reference_into_a_callees_own_copy_is_refused() {
    #[derive(Reflect)]
    struct Lexer<'a> {
        text: &'a [u8],
        place: usize,
    }
    #[overdub]
    impl Lexer<'_> {
        fn place_mut(&mut self) -> &mut usize {
            &mut self.place
        }

        fn advance(&mut self) -> Option<u8> {
            self.place += 1;
            self.text.get(self.place - 1).copied()
        }
    }
    #[overdub]
    fn skipped(text: &[u8]) -> usize {
        let mut lexer = Lexer { text, place: 0 };
        *lexer.place_mut() += 2;
        lexer.place
    }
    #[overdub]
    fn second(text: &[u8]) -> Option<u8> {
        let mut lexer = Lexer { text, place: 0 };
        lexer.advance()?;
        lexer.advance()
    }
    assert_eq!(reflect(skipped).unwrap_err().kind(), overdub::ErrorKind::Unsupported);
    same!(second(b"ab"));
}

#[test]
fn a_closure_never_sees_a_reference_that_was_swapped_since() {
    #[overdub]
    fn swapped(a: i32, b: i32) -> i32 {
        let (mut p, mut q) = (&a, &b);
        let read = || *p;
        std::mem::swap(&mut p, &mut q);
        read()
    }
    assert_eq!(swapped(1, 2), 1);
    assert!(reflect(swapped).unwrap_err().message().contains("has since been assigned"));
}

#[test]
fn a_move_closure_that_is_an_argument_reads_or_gives_up_its_captures() {
    #[overdub]
    fn captured(table: [i32; 4], given: Option<Vec<i32>>) -> (i32, Vec<i32>) {
        let fallback = vec![1];
        ((0..4).map(move |i| table[i..].iter().sum::<i32>()).sum(), given.unwrap_or_else(move || fallback))
    }
    same!(captured([1, 2, 3, 4], given.clone()); for given in [None, Some(vec![2])]);
}

#[test]
fn indexing_calls_the_annotated_impl_that_rustc_chose() {
    #[derive(Reflect, Debug)]
    struct Grid {
        cells: Vec<[i32; 2]>,
        writes: u32,
    }
    #[overdub]
    impl Index<(usize, usize)> for Grid {
        type Output = [i32; 2];

        fn index(&self, (row, column): (usize, usize)) -> &Self::Output {
            &self.cells[row * 2 + column]
        }
    }
    #[overdub]
    impl IndexMut<(usize, usize)> for Grid {
        fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut [i32; 2] {
            self.writes += 1;
            &mut self.cells[row * 2 + column]
        }
    }
    #[overdub]
    fn filled(n: usize) -> Grid {
        let mut grid = Grid { cells: vec![[1, 2]; 4], writes: 0 };
        for i in 0..n {
            grid[(i, i)][0] += grid[(0, 0)].len() as i32;
            grid[(0, i)].swap(0, 1);
        }
        grid
    }
    same!(filled(2));
}

#[test]
fn arrays_of_any_length_map_and_coerce_in_branches() {
    #[overdub]
    fn varied(bytes: [u8; 32], rows: [[f64; 3]; 6], flag: bool) -> ([u16; 32], [f64; 6], Vec<i32>) {
        let chosen: &[i32] = if flag { &[1, 2] } else { &[3] };
        let mut all = Vec::with_capacity(if flag { 1 } else { usize::MAX });
        all.extend(chosen.iter().map(|x| x * 2).skip(1).chain(7..9).rev());
        (bytes.map(u16::from), rows.map(|row| row[1]), all)
    }
    same!(varied([9; 32], [[1.0, 2.0, 3.0]; 6], flag); for flag in [true, false]);
}
