// What the page and its workers say to each other. The Rust in `../src` makes the events.

export interface Progress {
  done: number;
  total: number;
}

export interface Figures {
  tokens: number;
  /** From the first token to the last. */
  seconds: number;
  /** Until the first token. */
  promptSeconds: number;
}

export interface Reply {
  end: "finished" | "limit" | "context" | "stopped";
  /** The exchanges that were dropped to make room. */
  forgotten: number;
  figures: Figures;
}

export interface Finding {
  dtype: string;
  verdict: "agrees" | "differs" | "unsupported" | "not-run";
  worstError: number;
  detail: string;
}

export interface Checked {
  op: string;
  family: string;
  findings: Finding[];
}

export interface Plan {
  version: string;
  dtypes: string[];
}

export interface Model {
  /** `wgpu` or `cpu`. */
  device: string;
  checkpoint: File;
  /** The other files of a model that transformers saved. */
  files: File[];
}

/** What each call takes, what it tells while it runs, and what it gives. */
export interface Calls {
  loadChat: {
    input: Model & { bits: number };
    event: Progress;
    output: { bytes: number; hasTemplate: boolean };
  };
  reply: {
    input: { prompt: string; isFirst: boolean; system: string; temperature: number; limit: number };
    event: { text: string; figures: Figures };
    output: Reply;
  };
  loadEmbedder: { input: Model; event: never; output: void };
  embed: { input: string[]; event: never; output: { vector: number[]; isCut: boolean }[] };
  check: {
    input: { only: string[]; faulty?: string };
    event:
      | ({ kind: "plan" } & Plan)
      | ({ kind: "begin"; op: string } & Progress)
      | ({ kind: "end" } & Checked);
    output: void;
  };
}

export type Handlers = {
  [Name in keyof Calls]: (input: Calls[Name]["input"]) => Promise<Calls[Name]["output"]>;
};
