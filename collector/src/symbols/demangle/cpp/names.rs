//! The names of functions, variables and classes.

use super::expressions::OPERATORS;
use super::node::{Id, Node};
use super::parser::{DEPTH_LIMIT, Parser};

/// The prefixes of special symbols that are followed by a type, and those followed by a name.
const OF_TYPES: [(&str, &str); 4] = [
    ("TV", "vtable for @"),
    ("TT", "VTT for @"),
    ("TI", "typeinfo for @"),
    ("TS", "typeinfo name for @"),
];
const OF_NAMES: [(&str, &str); 6] = [
    ("GV", "guard variable for @"),
    ("GR", "reference temporary for @"),
    ("TH", "TLS init function for @"),
    ("TW", "TLS wrapper function for @"),
    ("GTt", "transaction clone for @"),
    ("GTn", "non-transaction clone for @"),
];
const ABBREVIATIONS: [(&str, &str); 6] = [
    ("Sa", "allocator"),
    ("Sb", "basic_string"),
    ("Ss", "string"),
    ("Si", "istream"),
    ("So", "ostream"),
    ("Sd", "iostream"),
];

impl Parser<'_> {
    /// What follows `_Z`, up to its parameters.
    pub fn symbol(&mut self) -> Option<Id> {
        let (pattern, operand) = if let Some(pattern) = self.choose(&OF_TYPES) {
            (pattern, self.any_type()?)
        } else if let Some(pattern) = self.choose(&OF_NAMES) {
            (pattern, self.name(true)?)
        } else if self.eat("TA") {
            ("template parameter object for @", self.argument()?)
        } else if self.eat("GI") {
            ("initializer for module @", self.module()??)
        } else if self.eat("TC") {
            let whole = self.any_type()?;
            self.index(10)?;
            let base = self.any_type()?;
            return Some(self.format("construction vtable for @-in-@", &[base, whole]));
        } else if self.eat("T") {
            let (offsets, pattern) = match self.peek()[0] {
                b'h' => (1, "non-virtual thunk to @"),
                b'v' => (1, "virtual thunk to @"),
                _ => self.expect("c").map(|()| (2, "covariant return thunk to @"))?,
            };
            for _ in 0..offsets {
                for _ in 0..self.choose(&[("h", 1), ("v", 2)])? {
                    self.eat("n");
                    self.index(10)?;
                }
            }
            (pattern, self.nested(Self::symbol)?)
        } else {
            return self.name(true);
        };
        Some(self.format(pattern, &[operand]))
    }

    /// A symbol inside another, and the `E` that ends it. Its parameters tell it from its overloads.
    pub fn inner_symbol(&mut self) -> Option<Id> {
        let name = self.symbol()?;
        let (is_const, arguments) = (self.is_const, self.arguments);
        // Clang's `enable_if` attribute.
        if self.eat("Ua9enable_ifI") {
            self.until("E", Self::argument)?;
        }
        if self.eat("E") {
            return Some(name);
        } else if self.has_return_type(name) {
            self.any_type()?;
        }
        let parameters = self.parameters()?;
        let parameters = self.add(Node::Signature(parameters, arguments));
        Some(self.format(if is_const { "@(@) const" } else { "@(@)" }, &[name, parameters]))
    }

    /// Whether a return type is mangled: it is for templates, except constructors and conversions.
    fn has_return_type(&self, mut name: Id) -> bool {
        while let Node::Scoped(_, inner) = self.nodes[name] {
            name = inner;
        }
        matches!(self.nodes[name], Node::Template(..))
            && !matches!(self.nodes[self.last_part(name)], Node::Special(_))
    }

    /// Types and perhaps a constraint, up to an `E`.
    fn parameters(&mut self) -> Option<Id> {
        let mut types = Vec::new();
        while !self.eat("E") {
            // A lone `void` stands for none.
            if !(self.constraint()? || types.is_empty() && self.eat("v")) {
                types.push(self.any_type()?);
            }
        }
        Some(self.add(Node::List(types)))
    }

    /// `is_entity` is for the name of the symbol itself, as opposed to that of a type in it. The
    /// template parameters that follow then stand for this name's arguments.
    pub fn name(&mut self, is_entity: bool) -> Option<Id> {
        self.nested(|this| {
            if this.eat("N") {
                return this.nested_name(is_entity);
            } else if this.eat("Z") {
                return this.local_name(is_entity);
            }
            let scope = this.eat("St").then(|| this.text("std"));
            let mut name = this.substitution()?;
            if name.is_none() {
                name = this.unqualified(scope);
                if this.peek()[0] == b'I' {
                    this.remember(name?);
                }
            }
            this.with_arguments(name?, is_entity).inspect(|_| this.is_const = false)
        })
    }

    fn nested_name(&mut self, is_entity: bool) -> Option<Id> {
        let qualifiers = self.take_while(|byte| b"HrVKRO".contains(&byte));
        let mut name = None;
        while !self.eat("E") {
            // It ends the name of a variable whose initializer has a lambda.
            if self.eat("M") {
                continue;
            } else if self.eat("St") {
                name = Some(self.text("std"));
                continue;
            } else if let Some(known) = self.substitution()? {
                name = Some(known);
                continue;
            }
            let longer = match self.peek() {
                [b'I', _] => self.with_arguments(name?, is_entity)?,
                [b'T', _] => self.parameter()?,
                [b'D', b't' | b'T'] => self.decltype()?,
                _ => self.unqualified(name)?,
            };
            name = Some(if self.peek()[0] == b'E' { longer } else { self.remember(longer) });
        }
        self.is_const = qualifiers.contains('K');
        name
    }

    fn local_name(&mut self, is_entity: bool) -> Option<Id> {
        let outer = self.arguments;
        let function = self.inner_symbol()?;
        let entity = if self.eat("s") {
            self.text("string literal")
        } else {
            // The number of a default argument.
            if self.eat("d") {
                self.index(10)?;
            }
            self.name(is_entity)?
        };
        self.discriminator();
        if !is_entity {
            self.arguments = outer;
        }
        Some(self.add(Node::Scoped(function, entity)))
    }

    fn discriminator(&mut self) {
        match self.rest.as_bytes() {
            [b'_', b'0'..=b'9', ..] => _ = self.take(2),
            [b'_', b'_', b'0'..=b'9', ..] => _ = (self.take(2), self.index(10)),
            _ => {}
        }
    }

    pub fn unqualified(&mut self, scope: Option<Id>) -> Option<Id> {
        self.module()?;
        // A constrained friend, and internal linkage.
        self.eat("F");
        let is_internal = self.eat("L");
        let name = match self.peek() {
            [b'0'..=b'9', _] => self.identifier()?,
            [b'U', _] => self.unnamed()?,
            [b'D', b'C'] => {
                self.take(2)?;
                let names = self.list("E", Self::identifier)?;
                self.format("[@]", &[names])
            }
            [b'D', _] => {
                self.take(2)?;
                self.format("~@", &[self.last_part(scope?)])
            }
            [b'C', kind] => {
                self.take(if kind == b'I' { 3 } else { 2 })?;
                // The base class that it is inherited from.
                if kind == b'I' {
                    self.any_type()?;
                }
                self.add(Node::Special(self.last_part(scope?)))
            }
            _ => self.operator()?,
        };
        if is_internal {
            self.discriminator();
        }
        // ABI tags.
        while self.eat("B") {
            self.identifier()?;
        }
        Some(scope.map_or(name, |scope| self.add(Node::Scoped(scope, name))))
    }

    /// The module that a name is attached to, if there is one.
    fn module(&mut self) -> Option<Option<Id>> {
        let mut module = None;
        while self.eat("W") {
            self.eat("P");
            let part = self.identifier()?;
            let name = module.map_or(part, |outer| self.format("@.@", &[outer, part]));
            let name = self.add(Node::Module(name));
            module = Some(self.remember(name));
        }
        Some(module)
    }

    /// What a class's constructors are called.
    fn last_part(&self, mut name: Id) -> Id {
        for _ in 0..DEPTH_LIMIT {
            let (Node::Scoped(_, inner) | Node::Template(inner, _)) = self.nodes[name] else {
                break;
            };
            name = inner;
        }
        name
    }

    pub fn identifier(&mut self) -> Option<Id> {
        let length = self.digits().parse().ok()?;
        let name = self.take(length)?;
        Some(self.text(if name.starts_with("_GLOBAL__N") { "(anonymous namespace)" } else { name }))
    }

    pub fn unnamed(&mut self) -> Option<Id> {
        if self.eat("Ut") {
            let number = self.index(10)? + 1;
            return Some(self.text(format!("{{unnamed type#{number}}}")));
        }
        self.expect("Ul")?;
        while self.declaration()? {}
        let parameters = self.parameters()?;
        let number = self.index(10)? + 1;
        Some(self.add(Node::Lambda(parameters, number)))
    }

    pub fn operator(&mut self) -> Option<Id> {
        if self.eat("cv") {
            let outer = self.forward.replace(Vec::new());
            let target = self.any_type()?;
            let waiting = std::mem::replace(&mut self.forward, outer)?;
            self.waiting.extend(waiting);
            let name = self.format("operator @", &[target]);
            return Some(self.add(Node::Special(name)));
        } else if self.eat("li") {
            let suffix = self.identifier()?;
            return Some(self.format("operator\"\" @", &[suffix]));
        }
        let (sign, _) = self.choose(&OPERATORS)?;
        let space = if sign.starts_with(char::is_alphabetic) { " " } else { "" };
        Some(self.text(format!("operator{space}{sign}")))
    }

    /// The substitution that comes next, if one does. One that stands for a module is passed over.
    pub fn substitution(&mut self) -> Option<Option<Id>> {
        if let Some(name) = self.choose(&ABBREVIATIONS) {
            let parts = (self.text("std"), self.text(name));
            let mut name = self.add(Node::Scoped(parts.0, parts.1));
            // With an ABI tag it counts as new.
            while self.eat("B") {
                self.identifier()?;
                name = self.remember(name);
            }
            return Some(Some(name));
        } else if self.peek()[1] == b't' || !self.eat("S") {
            return Some(None);
        }
        let index = self.index(36)?;
        let known = *self.substitutions.get(index)?;
        Some((!matches!(self.nodes[known], Node::Module(_))).then_some(known))
    }
}
