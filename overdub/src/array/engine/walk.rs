//! Reads a job as a program for a stack machine. Its key and its graph are both made from that, so they agree.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};

use overdub_ir::{Literal, ScalarOp};
use smallvec::SmallVec;

use super::Job;
use super::layout::Layout;
use super::node::{Input, Node, Operation};

/// Each but `Node` only pushes an array.
pub enum Event<'a> {
    Scalar(Literal),
    /// The next buffer.
    Buffer(Layout<'a>),
    /// An earlier buffer.
    SameBuffer(usize),
    /// Pops its inputs, and pushes its result.
    Node(&'a Node),
    /// The result of an earlier node.
    SameNode(usize),
    /// The target, if that is of this job's update.
    Target(bool),
}

/// An array is known to be one that was met before only among this many, which keeps the walk linear.
const COMPARED_BUFFERS: usize = 16;

/// The nodes that may be met again, each with its number.
#[derive(Default)]
struct SharedNodes {
    first: SmallVec<[(*const Node, usize); 16]>,
    rest: Option<HashMap<*const Node, usize>>,
}

impl SharedNodes {
    fn get(&self, node: *const Node) -> Option<usize> {
        let among_first = self.first.iter().find(|known| known.0 == node).map(|known| known.1);
        among_first.or_else(|| self.rest.as_ref()?.get(&node).copied())
    }

    fn insert(&mut self, node: *const Node, number: usize) {
        if self.first.len() < self.first.inline_size() {
            self.first.push((node, number));
        } else {
            self.rest.get_or_insert_default().insert(node, number);
        }
    }
}

/// Leaves the targets and then the values on the stack.
#[inline(always)]
pub fn walk<'a>(job: &Job<'a>, mut visit: impl FnMut(Event<'a>)) {
    // SAFETY: a job is made only from arrays that are borrowed for as long as it lasts.
    let layout_of = |input: &'a Input| unsafe { input.layout() };
    let (mut buffers, mut nodes, mut shared) = (0, 0, SharedNodes::default());
    let mut compared = SmallVec::<[(usize, &Input, usize); COMPARED_BUFFERS]>::new();
    // Each open node, with the inputs that are left of the one above it.
    let mut open = SmallVec::<[_; 64]>::new();
    for (roots, is_target) in [(job.targets, true), (job.values, false)] {
        let mut inputs = roots.iter();
        loop {
            let Some(input) = inputs.next() else {
                let Some((node, is_shared, rest)) = open.pop() else { break };
                visit(Event::Node(node));
                if is_shared {
                    shared.insert(node, nodes);
                }
                (nodes, inputs) = (nodes + 1, rest);
                continue;
            };
            match (input, layout_of(input)) {
                (_, Some(layout)) => {
                    let is_same = |known: &&(usize, &'a Input, usize)| {
                        known.0 == layout.start && layout_of(known.1).as_ref() == Some(&layout)
                    };
                    if let Some(known) = compared.iter().find(is_same) {
                        visit(Event::SameBuffer(known.2));
                        continue;
                    }
                    if !is_target && compared.len() < COMPARED_BUFFERS {
                        compared.push((layout.start, input, buffers));
                    }
                    buffers += 1;
                    visit(Event::Buffer(layout));
                }
                (Input::Node(node), _) => {
                    let (is_shared, node): (_, &Node) = (node.is_shared(), node);
                    match is_shared.then(|| shared.get(node)).flatten() {
                        Some(number) => visit(Event::SameNode(number)),
                        None => open.push((node, is_shared, std::mem::replace(&mut inputs, node.inputs.iter()))),
                    }
                }
                (&Input::Scalar(literal), _) => visit(Event::Scalar(literal)),
                (&Input::Target(update), _) => visit(Event::Target(job.update == Some(update))),
                (Input::Slice { .. } | Input::Dense { .. }, None) => unreachable!("they have layouts"),
            }
        }
    }
}

/// All that a plan depends on, as words. It is a `Hasher` that keeps what it is given.
#[derive(Default)]
pub struct Key {
    pub words: Vec<u64>,
    hash: u64,
}

impl Hasher for Key {
    fn finish(&self) -> u64 {
        self.hash.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26)
    }

    #[inline]
    fn write_u64(&mut self, word: u64) {
        self.words.push(word);
        self.hash = self.hash.rotate_left(7).wrapping_mul(5) ^ word;
    }

    fn write(&mut self, bytes: &[u8]) {
        self.write_usize(bytes.len());
        bytes
            .chunks(8)
            .for_each(|chunk| self.write_u64(chunk.iter().fold(0, |word, &byte| word << 8 | u64::from(byte))));
    }

    #[inline]
    fn write_u8(&mut self, byte: u8) {
        self.write_u64(byte.into());
    }

    #[inline]
    fn write_usize(&mut self, word: usize) {
        self.write_u64(word as u64);
    }
}

/// A job as its key and its data.
#[derive(Default)]
pub struct Recipe {
    pub key: Key,
    /// That of each buffer.
    pub addresses: Vec<usize>,
    pub scalars: Vec<u64>,
}

impl Recipe {
    pub fn read(&mut self, job: &Job<'_>) {
        let Recipe { key, addresses, scalars } = self;
        key.words.clear();
        key.hash = 0;
        addresses.clear();
        scalars.clear();
        let schedule = job.scheduler.and_then(|scheduler| scheduler.as_schedule());
        let is_customised = schedule.is_some() || job.options != Default::default();
        let flags = [is_customised, job.defers_io, job.update.is_some()]
            .into_iter()
            .fold(0, |all, flag| all << 1 | usize::from(flag));
        key.write_usize(job.targets.len() << 3 | flags);
        if is_customised {
            (schedule, job.options).hash(key);
        }
        // The low bits of an event's first word say how the words after it are to be read.
        let word = |kind: u64, detail: usize| (detail as u64) << 3 | kind;
        walk(job, |event| match event {
            Event::Scalar(literal) => {
                key.write_u64(word(0, literal.ty() as usize));
                scalars.push(literal.bits());
            }
            Event::Buffer(Layout { start, ty, shape, strides }) => {
                key.write_u64(word(1, shape.len() << 9 | usize::from(strides.is_some()) << 8 | ty as usize));
                shape.iter().for_each(|&len| key.write_usize(len));
                strides.into_iter().flatten().for_each(|&stride| key.write_usize(stride as usize));
                addresses.push(start);
            }
            Event::SameBuffer(number) => key.write_u64(word(2, number)),
            Event::SameNode(number) => key.write_u64(word(3, number)),
            Event::Target(is_own) => key.write_u64(word(4, is_own.into())),
            Event::Node(&Node { operation: Operation::Scalar(op), .. })
                if !matches!(op, ScalarOp::Div | ScalarOp::Rem) =>
            {
                key.write_u64(word(5, op as usize));
            }
            // Compiled code names the caller if it fails.
            Event::Node(Node { operation, inputs, caller }) => {
                key.write_u64(word(6, inputs.len()));
                (operation, std::ptr::from_ref(*caller)).hash(key);
            }
        });
    }
}
