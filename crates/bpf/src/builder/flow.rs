//! Jumps, blocks, conditions and loops.

use super::{Builder, JumpTarget, Label};
use crate::instruction::opcode::{EXIT, JUMP};
use crate::instruction::{Instruction, R0, R1};
use crate::value::{Condition, Operation, Relation, Value};

impl Builder {
    /// A new label, which has to be placed once.
    pub fn label(&mut self) -> Label {
        self.targets.push(JumpTarget::default());
        Label(self.targets.len() - 1)
    }

    /// Puts a label at the next instruction.
    pub fn place(&mut self, label: Label) {
        let target = &mut self.targets[label.0];
        target.position = self.code.len();
        self.is_reachable |= !target.jumps.is_empty();
    }

    fn aim_last_at(&mut self, label: Label) {
        if self.is_reachable {
            self.targets[label.0].jumps.push(self.code.len() - 1);
        }
    }

    /// Goes on at a label.
    pub fn jump(&mut self, label: Label) {
        self.emit(Instruction::new(JUMP));
        self.aim_last_at(label);
        self.is_reachable = false;
    }

    /// Goes on at a label if the condition holds.
    pub fn jump_if(&mut self, Condition { left, relation, right }: Condition, label: Label) {
        self.fetch(R1, left);
        self.combine(JUMP | relation as u8, right);
        self.aim_last_at(label);
    }

    /// Goes on at a label if the condition fails.
    pub fn jump_unless(&mut self, Condition { left, relation, right }: Condition, label: Label) {
        let opposite = match relation {
            Relation::Equal => Relation::Unequal,
            Relation::Unequal => Relation::Equal,
            Relation::Greater => Relation::AtMost,
            Relation::AtMost => Relation::Greater,
            Relation::AtLeast => Relation::Less,
            Relation::Less => Relation::AtLeast,
            Relation::SharesBits => {
                return self.scope(|code| {
                    let shared = code.compute(left, Operation::And, right);
                    code.jump_if(shared.is(0), label);
                });
            }
        };
        self.jump_if(left.compared(opposite, right), label);
    }

    /// The values that `body` makes end with it.
    pub fn scope(&mut self, body: impl FnOnce(&mut Self)) {
        let top = self.top;
        body(self);
        self.top = top;
    }

    /// `body` is given the label of its end, to leave early by.
    pub fn block(&mut self, body: impl FnOnce(&mut Self, Label)) {
        let end = self.label();
        self.scope(|code| body(code, end));
        self.place(end);
    }

    /// Runs `body` if the condition holds.
    pub fn when(&mut self, condition: Condition, body: impl FnOnce(&mut Self)) {
        self.block(|code, end| {
            code.jump_unless(condition, end);
            body(code);
        });
    }

    /// `body` is given the number of the turn.
    pub fn repeat(&mut self, times: usize, body: impl FnOnce(&mut Self, Value)) {
        self.scope(|code| {
            let turn = code.variable(0);
            let start = code.label();
            code.place(start);
            code.scope(|code| body(code, turn));
            code.change(turn, Operation::Add, 1);
            code.jump_if(turn.compared(Relation::Less, times as u64), start);
        });
    }

    /// Leaves the program.
    pub fn exit(&mut self, result: u64) {
        self.fetch(R0, result.into());
        self.emit(Instruction::new(EXIT));
        self.is_reachable = false;
    }

    /// Leaves the program if the condition holds.
    pub fn exit_if(&mut self, condition: Condition, result: u64) {
        self.when(condition, |code| code.exit(result));
    }
}
