//! The buffers of a plan, and where its temporaries are.

use std::fmt;

use overdub_ir::{Fault, Result, Scalar};

use crate::graph::{ArrayOp, Buffer, Graph, NodeId};

/// Buffers start on a cache line.
pub const ALIGNMENT: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Home {
    /// The caller's. Those come first, in the graph's order.
    Given,
    /// This many bytes into the scratch memory of an evaluation.
    Temporary(usize),
    /// This many bytes into the scratch memory of a thread.
    Row(usize),
}

#[derive(Clone)]
pub struct Memory {
    pub buffers: Vec<Buffer>,
    pub homes: Vec<Home>,
    pub temporary_bytes: usize,
    pub row_bytes: usize,
    /// Whether a thread may keep rows for itself.
    pub(super) has_rows: bool,
    pub(super) names: Vec<String>,
}

impl Buffer {
    fn padded_bytes(self) -> Option<usize> {
        self.len.checked_mul(self.ty.bytes() as usize)?.checked_next_multiple_of(ALIGNMENT)
    }
}

impl Memory {
    pub(super) fn new(graph: &Graph, targets: &[usize], has_rows: bool) -> Memory {
        let kind = |buffer| if targets.contains(&buffer) { "out" } else { "in" };
        let mut names: Vec<String> =
            (0..graph.buffers.len()).map(|buffer| format!("{}{buffer}", kind(buffer))).collect();
        for (id, node) in graph.nodes.iter().enumerate() {
            if let (ArrayOp::Buffer(place), Some(name)) = (&node.op, graph.name(NodeId(id))) {
                names[place.buffer] = name.into();
            }
        }
        Memory {
            buffers: graph.buffers.clone(),
            homes: vec![Home::Given; names.len()],
            temporary_bytes: 0,
            row_bytes: 0,
            has_rows,
            names,
        }
    }

    fn add(&mut self, kind: &str, buffer: Buffer, home: Home) -> usize {
        self.names.push(format!("{kind}{}", self.buffers.len()));
        self.homes.push(home);
        self.buffers.push(buffer);
        self.buffers.len() - 1
    }

    pub(super) fn temporary(&mut self, ty: Scalar, len: usize) -> usize {
        self.add("temporary", Buffer { ty, len }, Home::Temporary(0))
    }

    pub(super) fn row(&mut self, ty: Scalar, len: usize) -> usize {
        let (buffer, home) = (Buffer { ty, len }, Home::Row(self.row_bytes));
        self.row_bytes += buffer.padded_bytes().expect("a row is short");
        self.add("row", buffer, home)
    }

    /// Places the temporaries, given the buffers that each step uses. One that is finished with gives way to later ones.
    pub(super) fn lay_out(&mut self, steps: &[Vec<usize>]) -> Result<()> {
        let mut last_use = vec![0; self.buffers.len()];
        steps.iter().enumerate().for_each(|(step, buffers)| buffers.iter().for_each(|&buffer| last_use[buffer] = step));
        // The start, end and buffer of each that is alive, in order of address.
        let mut alive: Vec<(usize, usize, usize)> = Vec::new();
        for (step, buffers) in steps.iter().enumerate() {
            alive.retain(|&(.., buffer)| last_use[buffer] >= step);
            for &buffer in buffers {
                if !matches!(self.homes[buffer], Home::Temporary(_)) || alive.iter().any(|own| own.2 == buffer) {
                    continue;
                }
                let bytes = self.buffers[buffer].padded_bytes().ok_or(Fault::OutOfMemory)?;
                let gap_start = |place: usize| place.checked_sub(1).map_or(0, |before| alive[before].1);
                let place =
                    (0..alive.len()).find(|&place| alive[place].0 - gap_start(place) >= bytes).unwrap_or(alive.len());
                let (start, end) = (gap_start(place), gap_start(place).checked_add(bytes).ok_or(Fault::OutOfMemory)?);
                alive.insert(place, (start, end, buffer));
                (self.homes[buffer], self.temporary_bytes) = (Home::Temporary(start), self.temporary_bytes.max(end));
            }
        }
        Ok(())
    }
}

/// A line for each buffer that isn't given.
impl fmt::Display for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut own = (0..self.buffers.len()).filter(|&buffer| self.homes[buffer] != Home::Given);
        own.try_for_each(|own| {
            writeln!(f, "{}: [{}; {}]", self.names[own], self.buffers[own].ty, self.buffers[own].len)
        })
    }
}
