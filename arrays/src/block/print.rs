//! A block as text, with one typed statement a line.

use std::fmt;

use super::{ArrayType, Block, Flow, Statement, Table};
use crate::Affine;
use crate::graph::{ArrayOp, Function, Index, NodeId};

impl fmt::Display for ArrayType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.ty, self.shape)
    }
}

fn affine_text(affine: &Affine) -> String {
    let terms = affine.terms().iter().map(|&(axis, factor)| match factor {
        1 => format!("i{axis}"),
        -1 => format!("-i{axis}"),
        _ => format!("{factor} * i{axis}"),
    });
    let constant = (affine.constant != 0 || affine.terms().is_empty()).then(|| affine.constant.to_string());
    terms.chain(constant).collect::<Vec<_>>().join(" + ").replace("+ -", "- ")
}

fn op_text(op: &ArrayOp, names: &Table<String>) -> String {
    let subscripts = |indices: &[Index]| {
        let text = |index: &Index| match index {
            Index::Affine(affine) => affine_text(affine),
            &Index::Computed(node) => names.get(node),
        };
        indices.iter().map(text).collect::<Vec<_>>().join(", ")
    };
    let name = match op {
        ArrayOp::Const(literal) => return format!("const {literal}"),
        ArrayOp::Position(affine) => return format!("position {}", affine_text(affine)),
        ArrayOp::Read(source, indices) => return format!("read {}[{}]", names.get(*source), subscripts(indices)),
        ArrayOp::Overlay(writes) => {
            let writes = writes.iter().map(|write| {
                let sign = if write.accumulates { "+=" } else { "=" };
                format!("[{}] {sign} {}", subscripts(&write.indices), names.get(write.values))
            });
            return format!("write {}", writes.collect::<Vec<_>>().join("; "));
        }
        ArrayOp::Map(function @ Function::Call(_), ..) => &format!("call @{}", function.name()),
        ArrayOp::Map(function, ..) => function.name(),
        ArrayOp::Reshape(_) => "reshape",
        ArrayOp::Reduce(reducer, _) => &format!("reduce {}", reducer.name()),
        ArrayOp::MatMul(..) => "matmul",
        ArrayOp::Buffer(_) | ArrayOp::Argument(_) => "input",
    };
    format!("{name} {}", names.get_all(&op.operands()).join(", "))
}

/// Numbers the arrays of a block, and of those in it, in the order of their lines.
#[derive(Default)]
pub struct Printer {
    count: usize,
}

impl Printer {
    /// Names `nodes`, and returns each name with its type.
    pub fn declare(&mut self, block: &Block, nodes: &[NodeId], names: &mut Table<String>) -> Vec<String> {
        let declare = |&node: &NodeId| {
            names.set(node, format!("%{}", self.count));
            self.count += 1;
            format!("{}: {}", names.get(node), block.type_of(node))
        };
        nodes.iter().map(declare).collect()
    }

    /// Writes the statements of `block`, whose inputs have their names.
    pub fn statements(
        &mut self,
        block: &Block,
        names: &mut Table<String>,
        depth: usize,
        f: &mut fmt::Formatter<'_>,
    ) -> fmt::Result {
        let indent = "  ".repeat(depth);
        for statement in block.statements() {
            let control = match statement {
                Statement::Node(id) => {
                    let declared = self.declare(block, &[id], names);
                    writeln!(f, "{indent}{} = {}", declared[0], op_text(&block.graph[id].op, names))?;
                    continue;
                }
                Statement::Control(control) => control,
            };
            let (head, labels): (String, &[&str]) = match &control.flow {
                Flow::If(_) => ("if".into(), &["then", "else"]),
                Flow::While { bound: None, .. } => ("while".into(), &["body", "test"]),
                Flow::While { bound: Some(bound), .. } => (format!("while(bound {bound})"), &["body", "test"]),
                Flow::Scan(scan) => {
                    let direction = if scan.is_reversed { ", reversed" } else { "" };
                    (
                        format!(
                            "scan(length {}, carried {}, scanned {}{direction})",
                            scan.length, scan.carried, scan.scanned
                        ),
                        &["body"],
                    )
                }
                Flow::Counted(_) => ("counted".into(), &["for a count of 1"]),
            };
            let declared = self.declare(block, &control.results, names).join(", ");
            writeln!(f, "{indent}{declared} = {head} {}", names.get_all(&control.operands).join(", "))?;
            for (inner, label) in control.flow.blocks().into_iter().zip(labels) {
                let mut names = Table::new(inner, &[]);
                writeln!(f, "{indent}  {label} ({})", self.declare(inner, &inner.inputs, &mut names).join(", "))?;
                self.statements(inner, &mut names, depth + 2, f)?;
                writeln!(f, "{indent}    yield {}", names.get_all(&inner.outputs).join(", "))?;
            }
        }
        Ok(())
    }
}
