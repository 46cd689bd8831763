"""A tracker as most people write one, with no knowledge of crbtrack."""

import cv2

REACH_PX = 16


class Plain:
    def init(self, frame, box):
        self.x, self.y, self.w, self.h = box
        self.template = frame[self.y : self.y + self.h, self.x : self.x + self.w]

    def update(self, frame):
        left, top = max(self.x - REACH_PX, 0), max(self.y - REACH_PX, 0)
        window = frame[top : self.y + self.h + REACH_PX, left : self.x + self.w + REACH_PX]
        _, score, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(window, self.template, cv2.TM_CCOEFF_NORMED))
        if score > 0.5:
            self.x, self.y = left + x, top + y
        return score > 0.5, (self.x, self.y, self.w, self.h)
